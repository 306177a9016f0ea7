"""A prediction as SQL."""
