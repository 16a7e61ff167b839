"""What every feature runs on: the manager, threads, signals, the log, the clock and settings."""
