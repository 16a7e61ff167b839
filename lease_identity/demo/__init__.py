"""The steps of `lease-identity demo`, and its processes."""
