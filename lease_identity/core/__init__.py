"""Values and pure rules: no I/O, and no clock but the one passed in."""
