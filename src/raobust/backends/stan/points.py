"""Stored draws as points, put back within the constraints that rounding took them out of."""

from collections.abc import Mapping

import numpy as np

from raobust.arrays import Array, Draws
from raobust.backends.stan.nodes import Type
from raobust.diagnostics.model_match import Mismatch

ROUNDING = 1e-5
"""How far a draw that was written with six digits can be off."""

_OFF_BY_MORE = 1e-2


def as_points(
    posterior: Draws, kinds: Mapping[str, Type], shapes: Mapping[str, tuple[int, ...]]
) -> Array:
    """`(n, elements)`. A parameter with no elements has no draws."""
    columns = []
    for name in (each for each in kinds if all(shapes[each])):
        if name not in posterior:
            raise Mismatch(f"it has a parameter {name}, of which there are no draws")
        draws, shape = np.asarray(posterior[name], dtype=float), shapes[name]
        if draws.shape[1:] != shape and not draws[0].size == np.prod(shape) == 1:
            raise Mismatch(f"its {name} has shape {shape}, and the draws {draws.shape[1:]}")
        with np.errstate(all="ignore"):
            exact = _on_constraint(draws := draws.reshape(-1, *shape), kinds[name].base)
        near = np.abs(exact - draws).max() <= _OFF_BY_MORE * np.abs(draws).max()
        columns.append((exact if near else draws).reshape(len(draws), -1))
    if not columns:
        raise Mismatch("it has no parameters")
    return np.hstack(columns)


def off_the_bounds(points: Array, lower: Array, upper: Array) -> Array:
    """What was rounded onto a bound, or just past it, is moved just inside."""
    for end, inward in ((lower, 1.0), (upper, -1.0)):
        step = np.maximum(np.abs(np.where(np.isinf(end), 0, end)) * ROUNDING, 1e-300)
        depth = inward * (points - end)
        points = np.where((depth <= 0) & (depth >= -step), end + inward * step / 100, points)
    return points


def _on_constraint(x: Array, base: str) -> Array:
    if base in ("simplex", "row_stochastic_matrix", "column_stochastic_matrix"):
        return x / x.sum(axis=-2 if base.startswith("column") else -1, keepdims=True)
    if base in ("cholesky_factor_corr", "unit_vector"):
        return x / np.linalg.norm(x, axis=-1, keepdims=True)
    if base == "sum_to_zero_matrix":
        x = x - x.mean(axis=-2, keepdims=True)
    return x - x.mean(axis=-1, keepdims=True) if base.startswith("sum_to_zero") else x
