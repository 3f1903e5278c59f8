"""Caching results, and measuring a command."""
