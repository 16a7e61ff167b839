"""Pods and workloads: down notes and expected counts."""
