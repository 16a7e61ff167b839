"""Telling people what happens: the membership log, Events and metrics."""
