"""Densities, modes and regions that do not depend on how a model is parametrised."""

from raobust.analysis.invariant.catalogue import manifold
from raobust.analysis.invariant.coordinates import Chart
from raobust.analysis.invariant.family import Manifold
from raobust.analysis.invariant.results import Mode
from raobust.analysis.invariant.verbs import invariant_density, invariant_mode, ordinary_mode

__all__ = [
    "Chart",
    "Manifold",
    "Mode",
    "invariant_density",
    "invariant_mode",
    "manifold",
    "ordinary_mode",
]
