"""One owner per key."""
