"""Measurements on the real control plane. They report, and are not part of the tests."""
