"""The model, as users see it."""
