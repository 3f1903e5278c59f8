"""Figures that a report gives beside the verdict, which does not rest on them."""
