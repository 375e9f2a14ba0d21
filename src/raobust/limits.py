"""Stated limits on input. docs/limits.md explains each one."""

MIN_DRAWS = 100
MAX_TEXT_LENGTH = 10_000
MAX_NESTING = 50
MAX_COLUMN_INDEX = 10_000_000
MAX_GRID_POINTS = 250_000
MAX_RESULT_ROWS = 20_000_000
