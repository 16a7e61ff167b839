"""Deleting expired Leases."""
