"""A support bot that leaks, patched and then judged by what it says."""
