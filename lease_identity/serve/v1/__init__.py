"""The members API: its definition, and the code that `make proto` generates from it."""
