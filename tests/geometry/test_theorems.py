"""Bharath and Kurtek's theorems, on joint densities f(x | θ)·π(θ) of data and parameter."""

import numpy as np
import pytest
from scipy import special, stats

import raobust as rb

sphere = rb.sphere
THETA, THETA_STEP = np.linspace(-9, 9, 241, retstep=True)
X, X_STEP = np.linspace(-50, 50, 801, retstep=True)
CELL = THETA_STEP * X_STEP
PRIOR = rb.distribution("Normal(0, 1)")
RIVALS = ["SkewNormal(alpha=2)", "Normal(1, 0.7)"]
LIKELIHOODS = {
    "normal": stats.norm.pdf(X, THETA[:, None]),
    "logistic": stats.logistic.pdf(X, 2 * THETA[:, None]),
    "spread": stats.norm.pdf(X, 0, 1 + special.expit(THETA[:, None])),
}


def joint(prior, likelihood):
    return sphere.to_sphere((prior.pdf(THETA)[:, None] * likelihood).ravel(), CELL)


def moved_likelihood(start, end, eps):
    """Each θ's sampling distribution along its own geodesic."""
    roots = (sphere.to_sphere(each, X_STEP) for each in (start, end))
    return sphere.from_sphere(sphere.geodesic(*roots, eps, X_STEP))


@pytest.mark.parametrize("name", LIKELIHOODS)
@pytest.mark.parametrize("rival", RIVALS)
def test_a_prior_perturbation_leaves_the_sampling_distribution_alone(name, rival):
    f, path = LIKELIHOODS[name], rb.geodesic(PRIOR, rival)
    point = sphere.geodesic(joint(PRIOR, f), joint(path.end, f), 0.3, CELL)
    density = sphere.from_sphere(point).reshape(f.shape)
    marginal = density.sum(axis=1) * X_STEP
    np.testing.assert_allclose(density / marginal[:, None], f, atol=1e-9)
    np.testing.assert_allclose(marginal, path.at(0.3).pdf(THETA), atol=1e-9)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_the_inner_product_of_prior_perturbations_ignores_the_sampling_distribution(name):
    f = LIKELIHOODS[name]
    u, v = (sphere.log_map(joint(PRIOR, f), joint(rb.distribution(g), f), CELL) for g in RIVALS)
    # The spherical law of cosines, from the three priors alone.
    a, b, c = rb.distance(PRIOR, RIVALS[0]), rb.distance(PRIOR, RIVALS[1]), rb.distance(*RIVALS)
    expected = a * b * (np.cos(c) - np.cos(a) * np.cos(b)) / (np.sin(a) * np.sin(b))
    assert sphere.inner(u, v, CELL) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("name", ["logistic", "spread"])
@pytest.mark.parametrize("rival", RIVALS)
def test_prior_and_likelihood_perturbations_are_orthogonal_and_separate(name, rival):
    f, path, step = LIKELIHOODS["normal"], rb.geodesic(PRIOR, rival), 1e-6
    prior, likelihood = path.at(step), moved_likelihood(f, LIKELIHOODS[name], step)
    u, v, both = (
        sphere.log_map(joint(PRIOR, f), joint(*moved), CELL) / step
        for moved in ((prior, f), (PRIOR, likelihood), (prior, likelihood))
    )

    def norm(vector):
        return np.sqrt(sphere.inner(vector, vector, CELL))

    assert norm(u) == pytest.approx(path.length, abs=1e-6)
    assert norm(v) > 0.1
    assert abs(sphere.inner(u, v, CELL)) < 10 * step
    assert norm(both - u - v) < 10 * step
    assert norm(both) == pytest.approx(np.hypot(norm(u), norm(v)), abs=10 * step)


def test_finite_effects_separate_when_the_likelihood_moves_equally_at_every_theta():
    f, g = LIKELIHOODS["normal"], stats.norm.pdf(X, THETA[:, None] + 1, 2)
    moved = joint(rb.geodesic(PRIOR, RIVALS[0]).at(0.4), moved_likelihood(f, g, 0.7))
    arcs = 0.4 * rb.distance(PRIOR, RIVALS[0]), 0.7 * rb.distance(PRIOR, "Normal(1, 2)")
    assert sphere.inner(joint(PRIOR, f), moved, CELL) == pytest.approx(np.prod(np.cos(arcs)))


@pytest.mark.parametrize(
    ("family", "theta", "information"),
    [
        ("Normal({}, 2)", 1.0, 1 / 4),
        ("Normal(0, {})", 2.0, 2 / 4),
        ("Cauchy({}, 1)", 0.0, 1 / 2),
        ("StudentT(5, {}, 1)", 0.0, 6 / 8),
        ("Logistic({}, 1)", 0.0, 1 / 3),
        ("Weibull(3, {})", 2.0, 9 / 4),
        ("Gamma({}, 1)", 0.5, np.pi**2 / 2),
        ("Bernoulli({})", 0.2, 1 / 0.16),
        ("Poisson({})", 4.0, 1 / 4),
        ("VonMises({}, 2)", 1.0, 2 * special.i1(2) / special.i0(2)),
    ],
)
def test_within_a_family_the_metric_is_the_fisher_information(family, theta, information):
    step = 1e-5
    d = rb.distance(family.format(theta - step / 2), family.format(theta + step / 2))
    assert 2 * d == pytest.approx(np.sqrt(information) * step, rel=1e-6)


def test_the_metric_is_the_fisher_matrix_when_two_arguments_move():
    alpha, rate, step = 3.0, 2.0, np.array([1e-6, -2e-6])
    matrix = [[special.polygamma(1, alpha), -1 / rate], [-1 / rate, alpha / rate**2]]
    d = rb.distance(f"Gamma({alpha}, {rate})", f"Gamma({alpha + step[0]}, {rate + step[1]})")
    assert 2 * d == pytest.approx(np.sqrt(step @ matrix @ step), rel=1e-5)
