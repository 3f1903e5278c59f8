"""Whether the verdict is right both ways."""
