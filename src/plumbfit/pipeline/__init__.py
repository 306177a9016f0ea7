"""Wires sources, designs, moments and solvers into a fit."""
