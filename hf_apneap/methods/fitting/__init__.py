"""Fitting edits by gradient descent, with the model frozen, until the verdict is met."""
