"""`fix` beside what else a team could do about the same leak."""
