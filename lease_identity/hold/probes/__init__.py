"""Health checks of the server that runs next to a holder."""
