"""Many fits from one read: one for each group of rows, for each target, or for both."""
