"""`fix`: scan, edit, package and audit in one call."""
