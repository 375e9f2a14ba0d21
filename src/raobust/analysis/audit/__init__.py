"""`rb.audit`: everything that a fit allows, ranked, with a verdict on each claim."""

from raobust.analysis.audit.run import audit

__all__ = ["audit"]
