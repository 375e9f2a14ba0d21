"""Autocorrelation, measured by the means of consecutive batches of draws."""

import numpy as np

from raobust.arrays import Array


def split(rows: Array) -> Array:
    """`(..., n)` as `(..., batches, length)`, less the few draws left over.

    A batch that spans two chains does no harm, so chains may have any lengths.
    """
    n = rows.shape[-1]
    count = min(max(n // 100, 10), 40)
    length = n // count
    return rows[..., : count * length].reshape(*rows.shape[:-1], count, length)


def means(rows: Array) -> Array:
    """The mean of each batch, `(..., batches)`."""
    batched = split(rows)
    return batched @ np.full(batched.shape[-1], 1 / batched.shape[-1])


def inflation(batch_means: Array, variance: Array, n: int) -> Array:
    """How many times autocorrelation multiplies the variance of a mean; never below 1.

    `batch_means` is `(..., batches)` and `variance` is that of one draw.
    """
    length = n // batch_means.shape[-1]
    between = length * batch_means.var(axis=-1, ddof=1)
    return np.maximum(between / np.where(variance > 0, variance, np.inf), 1.0)


def standard_error(influence: Array) -> Array:
    """The Monte Carlo error of the mean of each row of `(..., n)` terms."""
    n = influence.shape[-1]
    variance = influence.var(axis=-1)
    return np.sqrt(variance * inflation(means(influence), variance, n) / n)
