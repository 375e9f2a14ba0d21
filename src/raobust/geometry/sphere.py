"""The unit sphere on which square roots of densities lie.

A density is an array of values along the last axis; leading axes broadcast. `weights` gives each
value's share of an integral: the spacing of a grid, quadrature weights, or 1 for probabilities.
Distances run from 0 to π/2. Lengths in the Fisher information metric are twice these.
"""

import numpy as np
from numpy.typing import ArrayLike

from raobust.arrays import Array
from raobust.errors import RaobustError

__all__ = ["distance", "exp_map", "from_sphere", "geodesic", "inner", "log_map", "to_sphere"]

_TOLERANCE = 1e-6


def to_sphere(density: ArrayLike, weights: ArrayLike = 1.0) -> Array:
    """The point `ψ = √p` for a density that integrates to 1."""
    values, w = _arrays(density, weights=weights)
    if np.any(values < 0):
        raise RaobustError("A density cannot be negative. Pass its values, not their logarithms.")
    return _unit(np.sqrt(values), w)


def from_sphere(point: ArrayLike) -> Array:
    """The density `p = ψ²` at a point of the sphere."""
    return _arrays(point, weights=1.0)[0] ** 2


def inner(first: ArrayLike, second: ArrayLike, weights: ArrayLike = 1.0) -> Array:
    """The inner product `∫ uv` of two points or tangent vectors."""
    u, v, w = _arrays(first, second, weights=weights)
    return np.sum(u * v * w, axis=-1)


def distance(start: ArrayLike, end: ArrayLike, weights: ArrayLike = 1.0) -> Array:
    """The angle `arccos ⟨ψ₁, ψ₂⟩`, found from the chord so that small ones keep their digits."""
    u, v, w = _arrays(start, end, weights=weights)
    return _angle(_unit(u, w), _unit(v, w), w)[..., 0]


def geodesic(start: ArrayLike, end: ArrayLike, t: ArrayLike, weights: ArrayLike = 1.0) -> Array:
    """The point a fraction `t` of the way along the shortest arc. Each `t` gives one point."""
    step = checked_fraction(t, "t")[..., None] * log_map(start, end, weights)
    return exp_map(start, step, weights)


def exp_map(point: ArrayLike, tangent: ArrayLike, weights: ArrayLike = 1.0) -> Array:
    """Where the arc from `ψ` with velocity `v` ends: `cos‖v‖ ψ + sin‖v‖ v/‖v‖`.

    A long step can give negative values. Their square is still a density, but the path to it
    is no longer a shortest one.
    """
    u, v, w = _arrays(point, tangent, weights=weights)
    u, length = _unit(u, w), _norm(v, w)
    if np.any(np.abs(inner(u, v, w))[..., None] > _TOLERANCE * np.maximum(length, 1)):
        raise RaobustError(
            "The vector is not tangent to the sphere at this point. "
            "Subtract inner(vector, point) * point from it."
        )
    return np.cos(length) * u + np.sinc(length / np.pi) * v


def log_map(point: ArrayLike, target: ArrayLike, weights: ArrayLike = 1.0) -> Array:
    """The inverse exponential map, `θ/sin θ · (ψ₂ − cos θ ψ₁)`: a tangent vector of length θ."""
    u, v, w = _arrays(point, target, weights=weights)
    u, v = _unit(u, w), _unit(v, w)
    theta = _angle(u, v, w)
    if np.any(theta > np.pi - _TOLERANCE):
        raise RaobustError("Opposite points have no one shortest arc. Use positive square roots.")
    return (v - u + 2 * np.sin(theta / 2) ** 2 * u) / np.sinc(theta / np.pi)


def geodesic_weights(theta: ArrayLike, eps: ArrayLike) -> tuple[Array, Array]:
    """`a = sin((1−ε)θ)/sin θ` and `b = sin(εθ)/sin θ`, which are `1−ε` and `ε` at `θ = 0`."""
    turns, t = np.asarray(theta, dtype=float) / np.pi, np.asarray(eps, dtype=float)
    whole = np.sinc(turns)
    return (1 - t) * np.sinc((1 - t) * turns) / whole, t * np.sinc(t * turns) / whole


def angle_of_chord(squared_chord: ArrayLike) -> Array:
    """The distance between two densities with `∫ (√p − √q)²` as given."""
    squared = np.clip(squared_chord, 0.0, 2.0)
    return 2 * np.arctan2(np.sqrt(squared), np.sqrt(4 - squared)) + 0.0


def checked_fraction(value: ArrayLike, name: str) -> Array:
    """`value` as floats, each from 0 to 1."""
    try:
        fraction = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        fraction = np.array(np.nan)
    if not np.all((fraction >= 0) & (fraction <= 1)):
        raise RaobustError(f"{name} must be a number from 0 to 1, not {str(value)[:80]}.")
    return fraction


def _arrays(*values: ArrayLike, weights: ArrayLike) -> list[Array]:
    try:
        arrays = [np.asarray(each, dtype=float) for each in (*values, weights)]
        np.broadcast_shapes(*(each.shape for each in arrays))
    except (TypeError, ValueError) as error:
        raise RaobustError(f"Pass arrays of numbers on one and the same grid: {error}") from error
    if len({each.shape[-1:] for each in arrays[:-1]}) > 1 or arrays[0].ndim == 0:
        raise RaobustError("Pass arrays with one value per grid point along the last axis.")
    if not all(np.isfinite(each).all() for each in arrays) or np.any(arrays[-1] < 0):
        raise RaobustError("Values must be finite, and weights finite and not negative.")
    return arrays


def _norm(v: Array, w: Array) -> Array:
    return np.sqrt(np.sum(v * v * w, axis=-1, keepdims=True))


def _unit(point: Array, w: Array) -> Array:
    norm = _norm(point, w)
    wrong = np.abs(norm**2 - 1) > _TOLERANCE
    if wrong.any():
        raise RaobustError(
            f"The density integrates to {norm[wrong][0] ** 2:.7g}, not 1. Divide it by its "
            "integral, pass the grid's spacing as `weights`, and make points with to_sphere."
        )
    return point / norm


def _angle(u: Array, v: Array, w: Array) -> Array:
    return 2 * np.arctan2(_norm(u - v, w), _norm(u + v, w))
