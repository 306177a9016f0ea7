"""Fitting under a penalty, and choosing its strength."""
