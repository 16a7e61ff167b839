"""Helpers for tests that run real processes on a real control plane."""
