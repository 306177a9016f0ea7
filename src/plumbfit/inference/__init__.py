"""Standard errors and tests: bread, scores, and a file for each kind of meat."""
