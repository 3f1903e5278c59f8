"""Editing against the defences that are applied in training."""
