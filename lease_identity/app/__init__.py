"""Wiring: which loops and servers each command runs, and who starts and stops them."""
