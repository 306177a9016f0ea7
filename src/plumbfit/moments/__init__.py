"""Sums of products that add, and the centring, factoring and scaling that solvers start from."""
