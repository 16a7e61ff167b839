"""Measurements on the real control plane. They report, and are no part of the tests."""
