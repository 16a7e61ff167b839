"""Following Leases, workloads and pods, and reporting what happens to the members."""
