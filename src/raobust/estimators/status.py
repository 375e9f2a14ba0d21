"""Whether a reweighted figure can be trusted. docs/methods.md gives the evidence."""

import numpy as np

from raobust.arrays import Array

OK, ROUGH, UNRELIABLE = 0, 1, 2
STATUS_NAMES = ("ok", "rough", "unreliable")

ENOUGH_DRAWS = 100
_TOO_FEW_DRAWS = 20
_ALL_BUT_CONSTANT = 0.05
# One draw in a spike of the new prior can pass for a light tail.
_LARGEST_SHARE, _HARMLESS_WEIGHT = 0.04, 20


def grade(k: Array, steady_k: Array, effective: Array, spread: Array, n: int) -> Array:
    """The status of weights with these tail shapes and effective draws.

    `spread` is the largest departure of a weight from the mean weight, as a fraction of it.
    """
    doubtful = (k >= 0.5) | (steady_k >= 0.6) | ~(effective >= min(ENOUGH_DRAWS, n / 2))
    doubtful |= spread > max(_LARGEST_SHARE * n, _HARMLESS_WEIGHT)
    hopeless = (k > 0.7) | ~(effective >= _TOO_FEW_DRAWS)
    status = np.where(hopeless, UNRELIABLE, np.where(doubtful, ROUGH, OK))
    return np.where(spread < _ALL_BUT_CONSTANT, OK, status).astype(np.int8)


def tail_allowance(steady_k: Array) -> Array:
    """The factor on errors for a tail that the draws under-sample: 1 up to k = 0.3, 2.2 at 0.6.

    A run that misses the largest weights underestimates both the distance and its error.
    """
    return 1 + 4 * np.clip(np.nan_to_num(steady_k, nan=0.0) - 0.3, 0, 0.3)
