"""Whom a text is about, what is private in it, and the text without that. Needs no language model."""
