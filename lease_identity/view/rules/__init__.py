"""The rules of the views. There is no I/O, and the time is passed in."""
