import numpy as np
import pytest
from scipy import stats

import raobust as rb
from raobust.examples import eight_schools
from tests.conjugate import NormalMean, stack_loss, stored_schools
from tests.profiles import CONFIDENT, Schools
from tests.reference import REFERENCE

EXACT = REFERENCE["eight_schools"]["any prior on tau"]


def row_of(result):
    (row,) = result.to_frame().itertuples()
    return row


def assert_close(result, crossing, odds, radius, to_tau=lambda x: x):
    row = row_of(result)
    assert (row.outcome, row.status) == ("some_priors", "ok")
    ((low, high),) = to_tau(np.array(result.holds_on))
    assert low == 0
    assert high == pytest.approx(crossing, rel=0.1)
    assert abs(np.log(row.odds_factor / odds)) < np.log(1.5)
    assert row.radius == pytest.approx(radius, abs=0.05)


@pytest.mark.parametrize("claim", EXACT)
def test_the_reference_figures(claim):
    (crossing,), odds, radius = EXACT[claim].values()
    assert Schools().exact(float(claim[-4:].strip("> "))) == pytest.approx(
        (crossing, odds, radius), rel=0.002
    )
    assert_close(rb.any_prior(Schools().fit(), claim, "x"), crossing, odds, radius)


@pytest.mark.slow
def test_the_reference_figures_from_the_whole_model():
    (crossing,), odds, radius = EXACT["P(mu > 0) > 0.85"].values()
    assert_close(
        rb.any_prior(eight_schools.fit(), "P(mu > 0) > 0.85", "tau"), crossing, odds, radius
    )


@pytest.mark.parametrize(("scale", "to_tau"), [("log", np.exp), ("square", np.sqrt)])
def test_the_parametrisation_makes_no_difference(scale, to_tau):
    found = rb.any_prior(Schools(scale).fit(), "P(mu > 0) > 0.8", "x")
    assert_close(found, *Schools().exact(0.8), to_tau)


def test_a_crossing_far_beyond_the_draws_is_reached():
    fit = CONFIDENT.fit()
    crossing, odds, radius = CONFIDENT.exact(0.975)
    assert fit.free["x"].max() < crossing
    assert_close(rb.any_prior(fit, "P(mu > 0) > 0.975", "x"), crossing, odds, radius)


def test_a_tail_that_the_data_rule_out_is_not_followed_for_ever():
    """The studies differ so much that toward tau = 0 the likelihood levels off near nothing."""
    schools = Schools(tau_prior="HalfNormal(3)")
    schools.data = 6 + 2.5 * np.linspace(-2, 2, 8), np.full(8, 0.9)
    found = rb.any_prior(schools.fit(), "P(mu > 0) > 0.95", "x")
    assert_close(found, *schools.exact(0.95))
    assert row_of(found).runs < 12


def test_the_nearest_prior_puts_the_claim_at_its_bound():
    found = rb.any_prior(Schools().fit(), "P(mu > 0) > 0.85", "x")
    assert Schools().probability(found.prior) == pytest.approx(0.85, abs=0.006)
    assert rb.distance(found.prior, "HalfCauchy(5)") == pytest.approx(
        row_of(found).radius, abs=0.01
    )
    swapped = rb.sensitivity(Schools().fit(), rb.swap("x", found.prior), ["mu > 0"]).to_frame()
    assert swapped["mean"][1] == pytest.approx(0.85, abs=3 * swapped["mean_mcse"][1])
    levels = np.array([0.01, 0.5, 0.99])
    assert found.prior.cdf(found.prior.ppf(levels)) == pytest.approx(levels)


def test_a_quantile_is_its_probability():
    found = rb.any_prior(Schools().fit(), "quantile(mu, 0.2) > 0", "x")
    assert_close(found, *Schools().exact(0.8))


def test_a_mean():
    schools = Schools()
    crossing = schools.tau[np.argmax(schools.given(schools.tau)[0] < 3.5)]
    found = rb.any_prior(schools.fit(), "mean(mu) > 3.5", "x")
    assert found.holds_on == [(0, pytest.approx(crossing, rel=0.1))]


def test_a_claim_on_the_parameter_itself_has_an_exact_crossing():
    model = NormalMean(np.array([3.26]), "Normal(0, 3)")
    found = rb.any_prior(model.fit(), "P(mu > 0) > 0.95", "mu")
    odds = stats.norm.cdf(3.26 * 0.9**0.5) / stats.norm.sf(3.26 * 0.9**0.5) * 0.05 / 0.95
    assert found.holds_on == [(0, np.inf)]
    assert row_of(found).odds_factor == pytest.approx(odds, rel=0.25)
    assert "keeps mu above 0." in repr(found)
    logs = found.prior.logpdf(model.grid) + model.log_likelihood(model.grid).sum(axis=-1)
    assert model.mean(logs, lambda mu: mu > 0) == pytest.approx(0.95, abs=0.01)


def test_every_prior_is_said_only_with_a_model():
    """As tau grows, P(mu > 0) falls to a half and no further."""
    found = rb.any_prior(Schools().fit(), "P(mu > 0) > 0.4", "x")
    assert (row_of(found).outcome, found.holds_on, found.prior) == (
        "every_prior",
        [(0, np.inf)],
        None,
    )
    fit = Schools().fit(model=False)
    stored = rb.any_prior(fit, "P(mu > 0) > 0.4", "x")
    assert (row_of(stored).outcome, row_of(stored).status) == ("unknown", "rough")
    assert (
        fit.free["x"].min() <= stored.holds_on[0][0] < stored.holds_on[-1][1] <= fit.free["x"].max()
    )


@pytest.mark.slow
def test_a_failure_where_the_likelihood_is_negligible_still_counts():
    found = rb.any_prior(Schools().fit(), "P(mu > 0) > 0.53", "x")
    assert row_of(found).outcome == "some_priors"
    assert found.holds_on[-1][1] == pytest.approx(Schools().exact(0.53)[0], rel=0.25)


def test_stored_draws_give_a_true_bound():
    found = rb.any_prior(stored_schools(), "P(mu > 0) > 0.8", "tau")
    row = row_of(found)
    assert (row.status, row.lower_bound) == ("rough", True)
    assert 2 < row.odds_factor < EXACT["P(mu > 0) > 0.8"]["odds_factor"]
    assert found.holds_on[-1][1] < 12.531
    assert "model=model" in found.notes[0]


def rounded_scale():
    """A half-normal posterior, written with so few decimals that some draws are 0."""
    draws = stats.halfnorm(0, 0.2).rvs((4, 1000), random_state=0).round(3)
    return rb.load({"x": draws}, priors={"x": "HalfNormal(1)"})


def test_draws_that_were_rounded_to_a_bound_do_not_bend_the_likelihood():
    row, below = row_of(rb.any_prior(rounded_scale(), "P(x > 0.05) > 0.5", "x")), 0.1974
    assert stats.halfnorm(0, 0.2).cdf(0.05) == pytest.approx(below, abs=1e-4)
    assert row.outcome == "some_priors"
    assert row.odds_factor == pytest.approx((1 - below) / below, abs=3 * row.odds_factor_mcse)
    assert row.odds_factor_mcse < 0.3


def test_curves_that_do_not_give_back_the_fit_promise_nothing(monkeypatch):
    monkeypatch.setattr("raobust.engine.scan.parameter.off_the_bounds", lambda x, _: x)
    found = rb.any_prior(rounded_scale(), "P(x > 0.05) > 0.5", "x")
    assert (row_of(found).outcome, found.holds_on) == ("unknown", [])
    assert "could not be recovered" in found.notes[0]


def test_a_claim_that_fails_says_what_would_support_it():
    found = rb.any_prior(Schools().fit(), "P(mu > 0) < 0.8", "x")
    assert (row_of(found).outcome, found.prior) == ("fails_at_baseline", None)
    assert found.holds_on[0][0] == pytest.approx(12.531, rel=0.1)


def test_one_element_of_a_vector():
    model = stack_loss()
    mean, cov = model.posterior()
    spread = np.sqrt(cov[1, 1] - cov[1, 2] ** 2 / cov[2, 2])
    crossing = mean[2] + (stats.norm.ppf(0.9) * spread + 4 - mean[1]) * cov[2, 2] / cov[1, 2]
    found = rb.any_prior(model.fit(), "P(beta[1] > 4) > 0.9", "beta[2]")
    assert found.holds_on == [(-np.inf, pytest.approx(crossing, abs=0.1))]


@pytest.mark.parametrize(
    ("name", "message"), [("theta", "latent"), ("y", "not known"), ("taw", "tau"), (3, "text")]
)
def test_what_has_no_prior_of_its_own_is_refused(name, message):
    with pytest.raises(rb.RaobustError, match=message):
        rb.any_prior(stored_schools(), "P(mu > 0) > 0.8", name)


def test_the_picture_has_the_curve_and_both_priors():
    found = rb.any_prior(Schools().fit(), "P(mu > 0) > 0.8", "x", max_refits=3)
    curve, priors = found.plot().figure.axes
    assert np.array_equal(curve.lines[0].get_xdata(), found.curve["at"])
    assert [x.get_label() for x in priors.lines] == ["baseline prior", "nearest overturning prior"]
