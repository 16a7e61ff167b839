"""The stored format: what a Lease holds, and how it is read."""
