"""Both methods on plain text."""
