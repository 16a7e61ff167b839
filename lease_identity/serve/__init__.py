"""What an instance serves: HTTP, metrics, gRPC health and the members API."""
