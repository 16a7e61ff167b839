"""What programs import: `Identity`, `Group`, and the functions that read a group."""
