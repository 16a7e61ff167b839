"""`status`: groups and members as tables and documents."""
