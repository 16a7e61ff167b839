"""Identity Leases for any server."""
