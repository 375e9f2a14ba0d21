import numpy as np
import pandas as pd
import pytest

import raobust as rb
from tests.normal_targets import chains, exact_distance


def compare(first, second, **options):
    return rb.compare_draws(rb.load({"x": first}, **options), rb.load({"x": second})).to_frame()


@pytest.mark.parametrize("correlation", [0.0, 0.7])
def test_two_runs_of_one_posterior_are_within_noise(correlation):
    rng = np.random.default_rng(0)
    runs = (np.stack([chains(rng, correlation) for _ in range(200)], axis=-1) for _ in range(2))
    frame = compare(*runs)
    assert np.sqrt((frame["distance"] ** 2).mean()) < 0.025
    assert frame["within_noise"].mean() >= 0.95


@pytest.mark.parametrize(("shift", "scale"), [(0.3, 1), (1, 1), (4, 1), (0, 0.15), (0, 2), (50, 1)])
def test_normal_targets(shift, scale):
    rng = np.random.default_rng(1)
    frame = pd.concat(
        compare(chains(rng), shift + scale * chains(rng, draws=3000)) for _ in range(10)
    )
    assert ((frame["distance"] - exact_distance(shift, scale)).abs() <= 4 * frame["mcse"]).all()
    assert frame["shift"].mean() == pytest.approx(shift, rel=0.02, abs=0.05)
    assert not frame["within_noise"].any()


def test_angles_do_not_depend_on_where_the_circle_is_cut():
    first, second = np.random.default_rng(2).vonmises([[[-0.1]], [[0.1]]], 20, (2, 4, 1000))
    plain = compare(first, second)
    wrapped = compare(first % (2 * np.pi), second, circular="x")
    assert wrapped["distance"][0] == pytest.approx(plain["distance"][0])
    assert wrapped["shift"][0] == pytest.approx(0.2 * np.sqrt(20), abs=0.1)
    assert wrapped["mean"][0] == pytest.approx(0.1, abs=0.02)


def test_quantities_are_matched_by_name():
    x, y, z = np.random.default_rng(3).normal(size=(3, 4, 500))
    result = rb.compare_draws(rb.load({"a": x, "b": y + 9, "c": z}), rb.load({"b": x + 9, "a": y}))
    assert result.to_frame()[["quantity", "within_noise"]].values.tolist() == [
        ["a", True],
        ["b", True],
    ]
    assert result.notes == ("In only one of the fits, and left out: c.",)
    with pytest.raises(rb.RaobustError, match="no quantity in common"):
        rb.compare_draws(rb.load({"a": x}), rb.load({"b": x}))


def test_an_unconverged_second_fit_is_not_ok():
    x = chains(np.random.default_rng(4))
    assert compare(x, x + np.c_[[0, 0, 0, 3]])["status"][0] == "rough"
