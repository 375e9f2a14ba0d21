"""From log ratios at posterior draws to distances with errors."""
