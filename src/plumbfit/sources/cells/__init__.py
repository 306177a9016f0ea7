"""What cells mean: numbers, dates, labels and missing markers."""
