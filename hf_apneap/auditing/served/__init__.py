"""Auditing a model through the API that serves it."""
