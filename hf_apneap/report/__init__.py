"""The audit's result, as data, sentences and a page."""
