"""What programs import: `Identity`, `list_members` and `watch_members`."""
