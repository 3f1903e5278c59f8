"""Putting probes to a model, here or behind an API, and the one verdict on what it says."""
