"""Readers for each kind of file and adapters for each modelling framework."""
