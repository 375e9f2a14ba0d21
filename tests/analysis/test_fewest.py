from itertools import combinations

import numpy as np
import pytest
from scipy import stats

import raobust as rb
from tests.conjugate import Regression

CLAIM = "P(beta[1] > 0) > 0.9"


def regression(seed):
    rng = np.random.default_rng(seed)
    x = np.c_[np.ones(14), np.linspace(-1.5, 1.5, 14)]
    noise = rng.normal(size=14)
    noise -= x @ np.linalg.lstsq(x, noise)[0]
    return Regression(x, 0.75 * x[:, 1] + noise, sigma=1.0, variance=25.0)


def probability(model, without):
    mean, cov = model.posterior(list(without))
    return stats.norm.cdf(mean[1] / np.sqrt(cov[1, 1]))


def exhaustive(model, bound):
    sizes = range(1, 8)
    return next(
        k for k in sizes if min(probability(model, x) for x in combinations(range(14), k)) < bound
    )


@pytest.mark.parametrize("seed", range(6))
def test_against_exhaustive_search(seed):
    model = regression(seed)
    result = rb.fewest_to_overturn(model.fit(), CLAIM)
    (row,) = result.to_frame().itertuples()
    exact = probability(model, result.cases["y"])
    assert (row.outcome, row.status) == ("overturned", "ok")
    assert exact < 0.9
    assert row.value == pytest.approx(exact, abs=4 * row.mcse)
    assert 0 <= result.count - exhaustive(model, 0.9) <= 1


def test_nothing_is_claimed_without_confirmation():
    result = rb.fewest_to_overturn(rb.load(regression(0).tree()), "P(beta[1] > 0) > 0.2")
    assert (result.count, result.cases) == (None, {})
    assert result.to_frame()["outcome"][0] == "unknown"


def test_other_outcomes():
    fit = regression(0).fit()
    for claim, outcome in (
        ("P(beta[1] < 0) > 0.9", "fails_at_baseline"),
        ("mean(beta[1]) > -3", "not_found"),
    ):
        assert rb.fewest_to_overturn(fit, claim, at_most=2).to_frame()["outcome"][0] == outcome
