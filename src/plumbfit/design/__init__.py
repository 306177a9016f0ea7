"""From a formula to terms, and from batches of columns to blocks of numbers."""
