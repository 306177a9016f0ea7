"""A fit for each row, over a window of the rows up to it."""
