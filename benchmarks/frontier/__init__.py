"""Leakage against damage."""
