"""Processes, memory, files, progress and remote services."""
