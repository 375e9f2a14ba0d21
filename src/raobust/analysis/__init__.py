"""The analyses and their results."""
