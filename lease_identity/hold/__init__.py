"""Holding one Lease."""
