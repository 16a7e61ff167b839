"""Values, rules and the stores that apply them. There is no I/O, and the time is passed in."""
