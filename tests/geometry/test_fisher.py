"""Each tabulated Fisher matrix is the covariance of the score, by SciPy's densities."""

import numpy as np
import pytest
from scipy import special, stats

from raobust.geometry.fisher import INFORMATION

SCIPY = {
    "Normal": stats.norm,
    "LogNormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "StudentT": stats.t,
    "Bernoulli": stats.bernoulli,
    "Binomial": lambda p: stats.binom(7, p),
    "Poisson": stats.poisson,
    "NegativeBinomial": lambda mu, alpha: stats.nbinom(alpha, alpha / (alpha + mu)),
    "Exponential": lambda rate: stats.expon(scale=1 / rate),
    "Gamma": lambda alpha, rate: stats.gamma(alpha, scale=1 / rate),
    "Beta": stats.beta,
    "VonMises": lambda mu, kappa: stats.vonmises(kappa, mu),
}
CASES = [
    ("Normal", [1.5, 0.3]),
    ("LogNormal", [-0.5, 1.2]),
    ("StudentT", [1.0, 0.5, 2.0]),
    ("StudentT", [7.0, -1.0, 0.4]),
    ("StudentT", [150.0, 1.0, 1.0]),
    ("Bernoulli", [0.2]),
    ("Binomial", [0.7]),
    ("Poisson", [3.5]),
    ("NegativeBinomial", [0.01, 2.0]),
    ("NegativeBinomial", [4.0, 1.5]),
    ("NegativeBinomial", [200.0, 0.3]),
    ("NegativeBinomial", [300.0, 19.0]),
    ("NegativeBinomial", [300.0, 21.0]),
    ("Exponential", [2.5]),
    ("Gamma", [0.7, 3.0]),
    ("Beta", [2.0, 3.5]),
    ("VonMises", [0.4, 0.05]),
    ("VonMises", [0.4, 3.0]),
    ("VonMises", [0.4, 600.0]),
]


def score_covariance(family, point):
    law = SCIPY[family](*point)
    if hasattr(law, "pmf"):
        y = np.arange(law.isf(1e-15) + 2)
        mass, name = law.pmf(y), "logpmf"
        y, mass = y[mass > 0], mass[mass > 0]
    elif family == "VonMises":
        y = np.linspace(-np.pi, np.pi, 2000, endpoint=False)
        mass, name = law.pdf(y) * 2 * np.pi / 2000, "logpdf"
    else:
        t = np.linspace(-30, 30, 601)
        q = special.expit(-np.abs(t))
        y, mass, name = np.where(t < 0, law.ppf(q), law.isf(q)), 0.1 * q * (1 - q), "logpdf"
    steps = np.diag(1e-4 * np.abs(point))
    scores = np.array(
        [
            getattr(SCIPY[family](*(point + h)), name)(y)
            - getattr(SCIPY[family](*(point - h)), name)(y)
            for h in steps
        ]
    ) / (2 * np.diag(steps)[:, None])
    return scores * mass @ scores.T


@pytest.mark.parametrize(("family", "point"), CASES)
def test_matrix_is_the_covariance_of_the_score(family, point):
    information = INFORMATION[family]
    matrix = information.matrix({**dict(zip(information.parameters, point, strict=True)), "n": 7})
    scale = np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
    expected = score_covariance(family, np.array(point))
    np.testing.assert_allclose(matrix / scale, expected / scale, atol=2e-6)


def test_categorical_weights_give_the_covariance_of_the_score_in_logits():
    p = np.array([0.2, 0.5, 0.3])
    scores = np.eye(3) - p
    jacobian = np.diag(p) - np.outer(p, p)
    weights = INFORMATION["Categorical"].matrix({"p": p})[:, 0, 0]
    np.testing.assert_allclose(jacobian.T * weights @ jacobian, scores.T * p @ scores)


def test_every_family_in_the_table_is_checked():
    assert {family for family, _ in CASES} | {"Categorical"} == set(INFORMATION)


@pytest.mark.parametrize(
    ("family", "others", "key", "seam"),
    [
        ("StudentT", {"mu": 0, "sigma": 1}, "nu", 100),
        ("VonMises", {"mu": 0}, "kappa", 500),
        ("NegativeBinomial", {"mu": 5000}, "alpha", 20),
        ("NegativeBinomial", {"alpha": 0.5}, "mu", 0.5),
    ],
)
def test_formulas_agree_where_one_takes_over_from_another(family, others, key, seam):
    sides = seam * np.array([1 - 1e-12, 1 + 1e-12])
    below, above = INFORMATION[family].matrix({**others, key: sides})
    np.testing.assert_allclose(below, above, rtol=1e-8)
