"""Standard normal baselines and normal targets, for which every distance has a closed form."""

import numpy as np
from scipy.signal import lfilter

SHIFTS = (1e-4, 1e-2, 0.1, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0)
SCALES = (0.15, 0.3, 0.5, 0.75, 0.9, 1.1, 1.25, 1.5, 2.0, 3.0, 4.0)
MIXED = ((0.5, 0.5), (1.0, 0.75), (0.5, 1.25), (2.0, 0.5), (1.0, 1.5))
TARGETS = (*((shift, 1.0) for shift in SHIFTS), *((0.0, scale) for scale in SCALES), *MIXED)


def chains(rng, correlation=0.0, draws=4000, count=4):
    """Stationary AR(1) chains with a standard normal marginal, `(count, draws / count)`."""
    noise = rng.normal(size=(count, draws // count))
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise)


def log_ratio(x, shift, scale):
    return 0.5 * x**2 - 0.5 * ((x - shift) / scale) ** 2


def exact_distance(shift, scale):
    log_affinity = 0.5 * np.log(2 * scale / (1 + scale**2)) - shift**2 / (4 * (1 + scale**2))
    return 2 * np.arcsin(np.sqrt(-np.expm1(log_affinity) / 2))
