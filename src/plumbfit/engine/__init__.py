"""The one route from rows to a fit, and from a fit to predictions."""
