"""Following the Leases of a group."""
