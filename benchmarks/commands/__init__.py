"""Each command, run as a user would run it."""
