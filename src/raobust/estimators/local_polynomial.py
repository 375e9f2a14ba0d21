"""Local polynomial regression on cell means, with a bandwidth for each cell.

The bandwidth comes from the intersection of confidence intervals (Goldenshluger and Nemirovski,
1997): it grows for as long as the fit agrees with every narrower one.
"""

import numpy as np
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from raobust.arrays import Array

_HALF_WIDTHS = np.array([2.5, 4, 6, 9, 13, 19, 28, 42, 63])
# A narrow fit that is far out by chance would keep the bandwidth at its noisiest.
_ERRORS_APART = np.linspace(3, 1.25, len(_HALF_WIDTHS))[:, None]
# Cells differ in width, so a wide window is lopsided, and a quadratic through it is biased.
_DEGREES = np.where(_HALF_WIDTHS < 25, 2, 3)


def smoother(x: Array, y: Array, variance: Array, counts: Array) -> tuple[Array, Array]:
    """The matrix that smooths `y`, and the cells at which the curve is too sharp to be smoothed."""
    size, reach = len(x), int(_HALF_WIDTHS[-1])
    offsets = np.arange(-reach, reach + 1)
    near = np.arange(size)[:, None] + offsets
    inside, near = (near >= 0) & (near < size), np.clip(near, 0, size - 1)
    steps, weights = x[near] - x[:, None], inside * counts[near]
    rows = np.array(
        [
            _fit(steps, weights * np.maximum(1 - (offsets / h) ** 2, 0), degree)
            for h, degree in zip(_HALF_WIDTHS, _DEGREES, strict=True)
        ]
    )
    fits = (rows * y[near]).sum(axis=2)
    room = _ERRORS_APART * np.sqrt((rows**2 * variance[near]).sum(axis=2))
    agreed = np.maximum.accumulate(fits - room) <= np.minimum.accumulate(fits + room)
    # The widest that agrees is already as biased as it is noisy, so take the one before it.
    level = uniform_filter1d(minimum_filter1d(np.maximum(agreed.sum(axis=0) - 2.0, 0), 3), 5)
    blend = np.maximum(1 - np.abs(np.arange(len(_HALF_WIDTHS))[:, None] - level), 0)
    matrix = np.zeros((size, size))
    np.add.at(matrix, (np.arange(size)[:, None], near), (blend[..., None] * rows).sum(axis=0))
    return matrix, level < 1


def _fit(steps: Array, weights: Array, degree: int) -> Array:
    """For each row, the coefficients that give the weighted polynomial's value at a step of 0."""
    weights = weights / weights.sum(axis=1, keepdims=True)
    steps = steps / np.sqrt((weights * steps**2).sum(axis=1, keepdims=True))
    powers = np.polynomial.polynomial.polyvander(steps, degree).transpose(0, 2, 1)
    weighted = powers * weights[:, None]
    inverse = np.linalg.inv(weighted @ powers.transpose(0, 2, 1) + 1e-12 * np.eye(degree + 1))
    return (inverse[:, :1] @ weighted)[:, 0]
