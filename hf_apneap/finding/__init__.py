"""Finding the identifiers in a corpus, and writing each row again about invented people."""
