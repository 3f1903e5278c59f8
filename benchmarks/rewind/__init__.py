"""Rewinding, against what else could be done with the same model and list."""
