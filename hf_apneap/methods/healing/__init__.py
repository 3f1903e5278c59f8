"""A short fine-tune of an edit on the cleaned text, which brings back the task and teaches the reply."""
