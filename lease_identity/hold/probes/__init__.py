"""Health checks of the server beside a holder."""
