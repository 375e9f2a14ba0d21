"""A Stan program behind the `Backend` protocol. docs/architecture.md follows one through."""
