"""The expected Fisher information of one observation, for the families that models use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from raobust.arrays import Array

REAL = (-np.inf, np.inf)
POSITIVE = (0.0, np.inf)
UNIT = (0.0, 1.0)


@dataclass(frozen=True)
class Information:
    """A family's Fisher matrix `W`, in the keywords of our notation."""

    parameters: Mapping[str, tuple[float, float]]
    """The bounds of each, in the order of the matrix. `W` never depends on an unbounded one."""
    entries: Callable[..., list[list[Array | float]]]
    constants: tuple[str, ...] = ()
    """Further arguments that are known, such as a number of trials."""

    def matrix(self, arguments: Mapping[str, Array | float]) -> Array:
        """`(..., k, k)`, over the broadcast shape of the arguments."""
        names = (*self.parameters, *self.constants)
        values = np.broadcast_arrays(*(np.asarray(arguments[name], float) for name in names))
        size = len(self.parameters)
        result = np.empty((*values[0].shape, size, size))
        with np.errstate(all="ignore"):
            for i, row in enumerate(self.entries(*values)):
                for j, entry in enumerate(row):
                    result[..., i, j] = entry
        return result


def _trigamma(x: Array) -> Array:
    return special.zeta(2, x)


def _normal(mu: Array, sigma: Array) -> list[list[Array | float]]:
    return [[sigma**-2, 0.0], [0.0, 2 * sigma**-2]]


def _student_t(nu: Array, mu: Array, sigma: Array) -> list[list[Array | float]]:
    exact = (_trigamma(nu / 2) - _trigamma((nu + 1) / 2)) / 4
    exact -= (nu + 5) / (2 * nu * (nu + 1) * (nu + 3))
    # The exact form cancels to nothing as nu grows.
    series = np.polynomial.polynomial.polyval(1 / nu, [3.5, -13, 39.5, -119, 363.5, -1101]) / nu**4
    cross = -2 / ((nu + 1) * (nu + 3) * sigma)
    return [
        [np.where(nu > 100, series, exact), 0.0, cross],
        [0.0, (nu + 1) / ((nu + 3) * sigma**2), 0.0],
        [cross, 0.0, 2 * nu / ((nu + 3) * sigma**2)],
    ]


def _gamma(alpha: Array, rate: Array) -> list[list[Array | float]]:
    return [[_trigamma(alpha), -1 / rate], [-1 / rate, alpha / rate**2]]


def _beta(alpha: Array, beta: Array) -> list[list[Array | float]]:
    shared = _trigamma(alpha + beta)
    return [[_trigamma(alpha) - shared, -shared], [-shared, _trigamma(beta) - shared]]


def _von_mises(mu: Array, kappa: Array) -> list[list[Array | float]]:
    resultant = special.i1e(kappa) / special.i0e(kappa)
    exact = 1 - resultant / kappa - resultant**2
    series = np.polynomial.polynomial.polyval(1 / kappa, [1 / 2, 1 / 4, 3 / 8, 25 / 32]) / kappa**2
    return [[kappa * resultant, 0.0], [0.0, np.where(kappa > 500, series, exact)]]


def _negative_binomial(mu: Array, alpha: Array) -> list[list[Array | float]]:
    """The dispersion's entry, `ψ'(α) − E ψ'(α + Y) − μ / (α(α + μ))`, has no closed form."""
    share = mu / (mu + alpha)
    # It equals Σ n! share^(n+1) / ((n + 1) α(α+1)…(α+n)) over n ≥ 1, all terms positive.
    term, total = share / alpha, np.zeros(mu.shape)
    for n in range(1, 61):
        term = term * n * share / (alpha + n)
        total += term / (n + 1)
    slow = (alpha < 20) & (share > 0.5)
    if slow.any():
        total[slow] = _dispersion_integral(mu[slow], alpha[slow])
    return [[alpha / (mu * (mu + alpha)), 0.0], [0.0, total]]


def _dispersion_integral(mu: Array, alpha: Array) -> Array:
    """The same entry from `ψ'(x) = ∫ t e^(−xt) / (1 − e^(−t)) dt`: trapezoids in `log t`."""
    low, high = -np.log(mu + alpha) - 12, np.log(45 / alpha)
    nodes = max(96, int(4 * np.max(np.nan_to_num(high - low, posinf=0))))
    total = np.zeros(mu.shape)
    for fraction in np.linspace(0, 1, nodes):
        t = np.exp(low + fraction * (high - low))
        gap = -np.expm1(-t)
        lost = -np.expm1(-alpha * np.log1p(mu * gap / alpha))
        total += t * np.exp(-alpha * t) * (t * lost / gap + np.expm1(-mu * t))
    return total * (high - low) / (nodes - 1)


INFORMATION: Mapping[str, Information] = {
    "Normal": Information({"mu": REAL, "sigma": POSITIVE}, _normal),
    "LogNormal": Information({"mu": REAL, "sigma": POSITIVE}, _normal),
    "StudentT": Information({"nu": POSITIVE, "mu": REAL, "sigma": POSITIVE}, _student_t),
    "Bernoulli": Information({"p": UNIT}, lambda p: [[1 / (p * (1 - p))]]),
    "Binomial": Information({"p": UNIT}, lambda p, n: [[n / (p * (1 - p))]], ("n",)),
    # Per category: the matrix over all the probabilities is diagonal.
    "Categorical": Information({"p": POSITIVE}, lambda p: [[1 / p]]),
    "Poisson": Information({"mu": POSITIVE}, lambda mu: [[1 / mu]]),
    "NegativeBinomial": Information({"mu": POSITIVE, "alpha": POSITIVE}, _negative_binomial),
    "Exponential": Information({"rate": POSITIVE}, lambda rate: [[rate**-2]]),
    "Gamma": Information({"alpha": POSITIVE, "rate": POSITIVE}, _gamma),
    "Beta": Information({"alpha": POSITIVE, "beta": POSITIVE}, _beta),
    "VonMises": Information({"mu": REAL, "kappa": POSITIVE}, _von_mises),
}
