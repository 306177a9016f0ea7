"""One file per method. None of them knows about files or frames."""
