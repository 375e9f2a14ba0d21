import numpy as np
import pytest

from raobust.estimators.pooled import Pool, pooled_estimates, pooled_joint
from raobust.estimators.quantities import Quantities
from tests.normal_targets import chains, exact_distance, log_ratio


def pool_of(x, other, shift, scale):
    return Pool.from_log_ratios(
        log_ratio(x, shift, scale) + 40, log_ratio(other, shift, scale) + 40
    )


@pytest.mark.parametrize(("shift", "scale"), [(0.1, 1), (2, 1), (4, 1), (0, 0.15), (0, 4), (30, 1)])
@pytest.mark.parametrize("correlation", [0.0, 0.7])
def test_pooling_is_right_where_reweighting_is_not(shift, scale, correlation):
    rng = np.random.default_rng(0)
    errors, bars = [], []
    for _ in range(40):
        x, other = (
            chains(rng, correlation).ravel(),
            shift + scale * chains(rng, correlation, 3000).ravel(),
        )
        pool = pool_of(x, other, shift, scale)
        figures = pooled_estimates(
            pool, Quantities.plain("x", x[:, None]), other[:, None], pooled_joint(pool)
        )
        errors.append(
            [*(figures.distance[0] - exact_distance(shift, scale)), figures.mean[0, 0] - shift]
        )
        bars.append([*figures.mcse[0], figures.mean_mcse[0, 0]])
        assert pool.disagreement() < 5
    assert np.sqrt(np.mean(np.square(errors), axis=0)[:2]).max() < 0.015
    assert np.mean(np.abs(errors) <= 2 * np.array(bars)) >= 0.85


def test_a_run_that_missed_its_posterior_disagrees():
    x, other = np.random.default_rng(1).normal(size=(2, 4000))
    assert pool_of(x, other, 0.5, 1).disagreement() > 5
    assert pool_of(x, other + 1, 2, 1).disagreement() > 5
