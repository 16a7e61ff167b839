"""Pods and workloads: down notes, missing pods and expected counts."""
