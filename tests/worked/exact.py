"""Posteriors on a grid, as the independent answer for the worked examples."""

import numpy as np
from scipy.special import softmax


def angle(p, q):
    """The distance between two arrays of probabilities."""
    return 2 * np.arcsin(np.sqrt(np.sum((np.sqrt(p) - np.sqrt(q)) ** 2)) / 2)


def along_geodesic(p, q, theta, eps):
    """The density a fraction `eps` from `p` to `q`, which lie `theta` apart."""
    a, b = np.sinc(np.array([1 - eps, eps]) * theta / np.pi) / np.sinc(theta / np.pi)
    return ((1 - eps) * a * np.sqrt(p) + eps * b * np.sqrt(q)) ** 2


def local_measures(grid, log_likelihood, prior, contaminant, theta, step=1e-4):
    """Finite differences in eps; `log_marginal` is that of the log marginal likelihood."""
    priors = [along_geodesic(prior, contaminant, theta, eps) for eps in (0, step)]
    before, after = (softmax(log_likelihood + np.log(each)) for each in priors)
    speed = angle(before, after) / step
    return {
        "mean": (after - before) @ grid / step,
        "distance": speed,
        "squared_distance": 2 * speed**2,
        "log_marginal": np.log(before @ (priors[1] / prior)) / step,
    }


def assert_within_error(estimate, exact, mcse):
    """Within four Monte Carlo errors."""
    np.testing.assert_array_less(np.abs(np.asarray(estimate) - exact), 4 * np.asarray(mcse) + 1e-9)
