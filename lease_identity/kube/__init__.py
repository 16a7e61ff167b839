"""The Kubernetes API: login, transport, and the one list and watch."""
