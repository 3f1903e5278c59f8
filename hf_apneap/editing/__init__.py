"""The editor and its stages."""
