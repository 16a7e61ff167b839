"""The durations of overlays/fast, in seconds."""

RENEW_INTERVAL = 2
LEASE_DURATION = 20
