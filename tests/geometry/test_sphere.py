import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import raobust as rb
from raobust.geometry.sphere import geodesic_weights

sphere = rb.sphere
seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
points = (
    arrays(float, 6, elements=st.floats(0, 1))
    .filter(lambda p: p.sum() > 0.01)
    .map(lambda p: sphere.to_sphere(p / p.sum()))
)
fractions = st.floats(0, 1)


@seeded
@given(points, points, points)
def test_metric_axioms_and_the_bound(a, b, c):
    d = sphere.distance
    assert d(a, a) == 0
    assert d(a, b) == d(b, a)
    assert np.abs(a - b).max() - 1e-15 <= d(a, b) <= np.pi / 2 + 1e-15
    assert d(a, c) <= d(a, b) + d(b, c) + 1e-14


@seeded
@given(points, points)
def test_exp_undoes_log(a, b):
    tangent = sphere.log_map(a, b)
    assert sphere.inner(a, tangent) == pytest.approx(0, abs=1e-14)
    assert np.linalg.norm(tangent) == pytest.approx(sphere.distance(a, b), abs=1e-14)
    np.testing.assert_allclose(sphere.exp_map(a, tangent), b, atol=1e-14)
    back = sphere.log_map(a, sphere.exp_map(a, -tangent))
    np.testing.assert_allclose(back, -tangent, atol=1e-14)


@seeded
@given(points, points, fractions, fractions)
def test_a_geodesic_has_constant_speed_and_the_stated_weights(a, b, s, t):
    first, second = sphere.geodesic(a, b, [s, t])
    theta = sphere.distance(a, b)
    assert sphere.distance(first, second) == pytest.approx(abs(s - t) * theta, abs=1e-14)
    np.testing.assert_allclose(first, np.array(geodesic_weights(theta, s)) @ [a, b], atol=1e-14)
    assert sphere.from_sphere(first).sum() == pytest.approx(1)


def test_a_grid_gives_the_normal_closed_form_down_to_tiny_distances():
    x, step = np.linspace(-12, 12, 2001, retstep=True)
    roots = sphere.to_sphere(stats.norm.pdf(x, [[0], [1], [1e-9]]), step)
    found = sphere.distance(roots[0], roots[1:], step)
    np.testing.assert_allclose(found, [np.arccos(np.exp(-1 / 8)), 5e-10], rtol=1e-6)


def test_weights_broadcast_and_reach_their_limit():
    a, b = geodesic_weights(np.array([[0.0], [np.pi / 2]]), np.array([0, 1 / 3, 1]))
    np.testing.assert_allclose(a, [[1, 2 / 3, 0], [1, np.sqrt(3) / 2, 0]])
    np.testing.assert_allclose(b, [[0, 1 / 3, 1], [0, 0.5, 1]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sphere.to_sphere([0.5, 0.6]), "integrates to 1.1"),
        (lambda: sphere.to_sphere([-0.5, 1.5]), "negative"),
        (lambda: sphere.to_sphere([np.nan, 1]), "finite"),
        (lambda: sphere.to_sphere("many"), "arrays of numbers"),
        (lambda: sphere.distance([1, 0], [1, 0, 0]), "same grid"),
        (lambda: sphere.distance([0.5, 0.5], [1, 0]), "to_sphere"),
        (lambda: sphere.geodesic([1, 0], [0, 1], 1.5), "from 0 to 1"),
        (lambda: sphere.exp_map([1, 0], [1, 1]), "not tangent"),
        (lambda: sphere.log_map([1, 0], [-1, 0]), "Opposite"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(rb.RaobustError, match=message):
        call()
