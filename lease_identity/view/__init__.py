"""Following the Leases: what each group holds, and whether that can be trusted."""
