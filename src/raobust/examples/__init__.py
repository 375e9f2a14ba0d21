"""The data and models that ship with the package."""
