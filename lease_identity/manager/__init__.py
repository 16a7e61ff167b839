"""Starting, checking and stopping the loops of an instance."""
