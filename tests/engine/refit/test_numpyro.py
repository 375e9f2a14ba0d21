"""Refits against closed forms and quadrature."""

import signal
import threading
from functools import partial

import arviz_stats.base
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

from raobust.engine.refit.ladder import SHORT_RUN, Start, climb
from raobust.errors import RaobustError
from raobust.model.backend import Potential, SiteChange, Target
from tests.backends.numpyro_support import live
from tests.engine.refit.support import CHAINS, as_fit, sample

Y = np.array([0.3, -0.4, 1.1, np.nan, 0.6, 5.0])
SEEN = Y[~np.isnan(Y)]
GRID = np.linspace(-6, 6, 24_001)


def location():
    """Given Y, `mu` is a normal cut at 0. `part` shows that a support can move."""
    mu = numpyro.sample("mu", dist.HalfNormal(2.0))
    numpyro.sample("part", dist.Uniform(mu - 1, mu + 1))
    numpyro.deterministic("twice", 2 * mu)
    numpyro.sample("y", dist.Normal(mu, 1.0).mask(~np.isnan(Y)), obs=Y)


@pytest.fixture(scope="module")
def fit():
    mu, offset = np.random.default_rng(0).uniform([0.5, -1], [2, 1], (100, 2)).T
    return as_fit(*live(location, {"mu": mu, "part": mu + offset}))


@pytest.fixture(scope="module")
def refit(fit):
    return partial(sample, fit)


def prior(density, bounds):
    change = SiteChange(log_density=lambda x, _: density.logpdf(x), fixed=True, bounds=bounds)
    return Target({"mu": change})


def conjugate(mean, sd, y=SEEN):
    precision = sd**-2 + len(y)
    return stats.norm((mean / sd**2 + y.sum()) / precision, precision**-0.5)


def assert_follows(sampled, log_density):
    """The first two moments of `mu` are within four Monte Carlo errors of the exact ones."""
    weights = np.exp(log_density - log_density.max())
    mean = np.average(GRID, weights=weights)
    for moment in (lambda x: x, lambda x: (x - mean) ** 2):
        values = moment(sampled["mu"]).reshape(CHAINS, -1)
        ess = arviz_stats.base.array_stats.ess(values, method="mean")
        assert ess > values.size / 10
        error = values.mean() - np.average(moment(GRID), weights=weights)
        assert abs(error) < 4 * values.std() / np.sqrt(ess)


def cut(log_density, lower=0, upper=np.inf):
    return np.where((lower < GRID) & (upper > GRID), log_density, -np.inf)


def test_a_wider_support(refit):
    sampled = refit(prior(stats.norm(-2, 0.5), (-np.inf, np.inf)))
    assert np.mean(sampled["mu"] < 0) > 0.5
    assert_follows(sampled, conjugate(-2, 0.5).logpdf(GRID))
    offset = sampled["part"] - sampled["mu"]
    assert stats.kstest(offset[::4], stats.uniform(-1, 2).cdf).pvalue > 0.001


def test_other_priors_and_deletions_need_no_compilation(refit, caplog):
    refit(prior(stats.norm(0, 1), None))
    with_outlier_dropped = SiteChange(weight=np.array([1, 1, 1, 1, 1, 0]))
    jax.config.update("jax_log_compiles", True)
    try:
        swapped = refit(prior(stats.norm(1, 0.3), None))
        narrowed = refit(prior(stats.uniform(2.5, 1), (2.5, 3.5)))
        dropped = refit(
            Target({**prior(stats.norm(0, 2), None).changes, "y": with_outlier_dropped})
        )
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1)
        assert "Compiling" in caplog.text
    finally:
        jax.config.update("jax_log_compiles", False)
    assert_follows(swapped, cut(conjugate(1, 0.3).logpdf(GRID)))
    assert_follows(narrowed, cut(conjugate(0, 1e9).logpdf(GRID), 2.5, 3.5))
    assert_follows(dropped, cut(conjugate(0, 2, SEEN[:-1]).logpdf(GRID)))


def test_a_seed_fixes_the_draws(refit):
    target = prior(stats.norm(0, 1), None)
    first, again, other = (refit(target, seed=seed)["mu"] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.any(first == other)
    assert len(np.unique(first[::64])) == CHAINS


def student(x, arguments):
    assert x.dtype == np.float64
    assert x.shape[1:] == Y.shape
    return -2 * np.log1p(((x - arguments["mu"]) / arguments["sigma"]) ** 2 / 3)


def through_python(log_density):
    pull = Potential(("twice", "part"), lambda draws: -draws["twice"] / 2)
    return Target({"y": SiteChange(log_density=log_density, replaced=Y != 0.3)}, (pull,))


def test_a_student_likelihood_and_a_potential(refit):
    likelihood = stats.t(3, GRID[:, None]).logpdf(SEEN[1:]).sum(axis=1)
    exact = likelihood + conjugate(0, 2, SEEN[:1]).logpdf(GRID) - GRID
    assert_follows(refit(through_python(student)), cut(exact))


def test_errors_in_a_users_density_reach_the_caller(refit):
    with pytest.raises(ZeroDivisionError):
        refit(through_python(lambda x, _: 1 / 0))
    with pytest.raises(RaobustError, match="no point"):
        refit(through_python(lambda x, _: np.full(x.shape, -np.inf)))
    with pytest.raises(RaobustError, match="support of 'mu' is empty"):
        refit(prior(stats.norm(), (1, 1)))


def test_ctrl_c_stops_an_endless_refit(refit):
    calls = []

    def interrupting(x, arguments):
        calls.append(None)
        if len(calls) == 50:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return student(x, arguments)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            refit(through_python(interrupting), draws=10**7)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert np.isfinite(refit(prior(stats.norm(), None))["mu"]).all()


@pytest.mark.slow
def test_vector_and_multivariate_priors():
    def priors():
        numpyro.sample("v", dist.LogNormal(0, 1).expand([2]).to_event(1))
        numpyro.sample("w", dist.Dirichlet(np.ones(3)))
        numpyro.sample("L", dist.LKJCholesky(3, 1.0))

    rng = np.random.default_rng(0)
    draws = {
        "v": rng.lognormal(size=(100, 2)),
        "w": rng.dirichlet([1, 1, 1], 100),
        "L": np.linalg.cholesky([np.corrcoef(x) for x in rng.normal(size=(100, 3, 6))]),
    }
    model, free = live(priors, draws)
    second = SiteChange(
        log_density=lambda x, _: stats.norm(-3).logpdf(x),
        replaced=np.array([False, True]),
        fixed=True,
        bounds=(-np.inf, np.inf),
    )
    # The square of LKJ(1), which is uniform, is LKJ(1): only if the Jacobian is left alone.
    target = Target({"v": second, "L": SiteChange(weight=2.0)})
    sampled = sample(as_fit(model, free), target, 16_000)
    for values, exact in [
        (sampled["v"][:, 0], stats.lognorm(1)),
        (sampled["v"][:, 1], stats.norm(-3)),
        (sampled["w"][:, 2], stats.beta(1, 2)),
        (sampled["L"][:, 1, 0], stats.beta(1.5, 1.5, -1, 2)),
    ]:
        assert stats.kstest(values[::4], exact.cdf).pvalue > 0.001


def test_a_run_that_passes_its_allowance_is_given_up_and_paid_for(fit):
    start, charged = Start(np.zeros(fit.n), {}), []
    runs = climb(fit, Target({}), start, SHORT_RUN, np.random.default_rng(0), charged.append, 1000)
    with pytest.raises(RaobustError, match="more work"):
        next(runs)
    assert 1000 < sum(charged) <= 1000 + CHAINS
