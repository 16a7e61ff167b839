"""`exec`: a command that runs only while this member has its key."""
