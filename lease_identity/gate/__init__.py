"""`wait`: block until the members of a group meet some conditions."""
