"""Models that are tuned to leak, and their data."""
