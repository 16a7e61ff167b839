"""Values and pure rules. There is no I/O, and the time is always passed in."""
