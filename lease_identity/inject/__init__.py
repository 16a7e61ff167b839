"""Adds the sidecar to manifests."""
