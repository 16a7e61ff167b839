"""The story of `lease-identity demo`, and its processes."""
