"""The verdict that `edit` and `audit` share, reached from what the model says."""
