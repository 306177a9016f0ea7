"""Fits that outliers in the target cannot move."""
