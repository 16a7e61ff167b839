"""The short async loops around the rules."""
