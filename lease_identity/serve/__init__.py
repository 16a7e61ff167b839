"""What an instance serves over HTTP and gRPC: health, metrics and the members."""
