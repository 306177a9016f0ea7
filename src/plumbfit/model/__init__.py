"""The result of a fit: statistics, predictions, the summary and the model file."""
