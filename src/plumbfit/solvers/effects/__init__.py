"""Absorbed effects, from the sums of each level and the weights of each pair of levels."""
