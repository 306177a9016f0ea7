"""Exact cross products of [1 X y], and the arithmetic that builds and factors them."""
