"""Results as terminal text, HTML, JSON and CSV."""
