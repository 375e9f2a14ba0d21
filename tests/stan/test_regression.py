"""The analyses of a live program, against the closed forms of a conjugate regression."""

import numpy as np
import pytest
from scipy import optimize, stats

import raobust as rb
from tests.stan.support import PROGRAMS, data_of, draws_of, edited, fit_of, program
from tests.worked.exact import assert_within_error

DATA = data_of("regression")
INFORMATION, SCORE = DATA["centred"] @ DATA["centred"], DATA["centred"] @ DATA["y"]


def slope(mu=0.0, sigma=1.0):
    """The predictor is centred, so the slope is independent of the intercept."""
    precision = INFORMATION + sigma**-2
    return stats.norm((SCORE + mu / sigma**2) / precision, precision**-0.5)


@pytest.fixture(scope="module")
def fit():
    return fit_of("regression")


def test_a_refit_recomputes_transformed_parameters_and_generated_quantities(fit):
    found = rb.sensitivity(fit, "x ~ Normal(-1, 0.2)", ["rise", "factor", "next"])
    rows, exact = found.to_frame()[1:], slope(-1, 0.2)
    assert set(rows["method"]) == {"refit"}
    assert set(rows["status"]) == {"ok"}
    intercept = DATA["y"].sum() / (DATA["N"] + 1 / 9)
    means = [2 * exact.mean(), np.exp(exact.mean() + exact.var() / 2), intercept]
    assert_within_error(rows["mean"], means, rows["mean_mcse"])
    factor = found.estimates.query("quantity == 'factor'").iloc[-1]
    assert_within_error(factor["lower"], np.exp(exact.ppf(0.025)), factor["lower_mcse"])


def test_a_tipping_point_of_a_generated_quantity(fit):
    found = rb.tipping_point(fit, "P(factor > 1) > 0.8", rb.vary("x", "mu", -12)).to_frame()
    exact = optimize.brentq(lambda eps: slope(-12 * eps).sf(0) - 0.8, 0, 1)
    assert list(found["status"]) == ["ok"]
    assert_within_error(found["eps"], exact, found["mcse"])


def test_any_prior_and_a_bayes_factor(fit):
    found = rb.any_prior(fit, "P(x > 0) > 0.8", "x").to_frame().iloc[0]
    exact = np.arccos(0.8**0.5) - np.arccos(slope().sf(0) ** 0.5)
    odds = slope().sf(0) / slope().cdf(0) / 4
    assert (found["outcome"], found["status"], exact > 0) == ("some_priors", "ok", True)
    assert_within_error(found["odds_factor"], odds, found["odds_factor_mcse"])
    factor = rb.bayes_factor(fit, "x = 0").to_frame().iloc[0]
    exact = stats.norm.logpdf(0) - slope().logpdf(0)
    assert_within_error(np.log(factor["bf10"]), exact, factor["log_mcse"])


def test_other_data_are_refused_by_name(tmp_path):
    y = DATA["y"].copy()
    y[3] += 0.2
    with pytest.raises(rb.RaobustError, match=r"regression.stan with the data given did not make"):
        rb.load(draws_of("regression"), model=program("regression", y=y))


def test_a_generated_quantity_of_few_digits_does_not_blunt_the_check():
    tree = draws_of("regression").copy(deep=True)
    tree["posterior"]["next"] = tree["posterior"]["next"].round(1)
    with pytest.raises(rb.RaobustError, match="differs from the stored lp__"):
        rb.load(tree, model=program("regression", y=DATA["y"] + 0.01))


@pytest.mark.slow
def test_an_edited_prior_is_refused_and_one_compilation_serves_every_audit(tmp_path, monkeypatch):
    draws, given = draws_of("regression"), edited("regression", "std_normal()", "normal(0, 1.2)")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(rb.RaobustError, match=r"regression.stan .* differs from the stored lp__"):
        rb.load(draws, model=given)
    [executable] = tmp_path.rglob("program*")
    made, rng = executable.stat().st_mtime_ns, np.random.default_rng(0)
    mean, sd = DATA["y"].sum() / (24 + 1 / 9), (24 + 1 / 9) ** -0.5
    own = {"x": slope(0, 1.2).rvs((4, 500), rng), "Intercept": rng.normal(mean, sd, (4, 500))}
    for _ in range(2):
        audit = rb.audit(rb.load(own, model=given), alternatives=["x ~ Normal(-1, 0.2)"])
        assert "refit" in set(audit.to_frame()["method"])
    assert [x.stat().st_mtime_ns for x in tmp_path.rglob("program*")] == [made]
    assert list(given.path.parent.iterdir()) == [given.path]


def test_draws_of_another_program_are_refused():
    with pytest.raises(rb.RaobustError, match="parameter x, of which there are no draws"):
        rb.load(
            {"Intercept": np.random.default_rng(0).normal(size=(2, 100))},
            model=program("regression"),
        )


def test_data_that_do_not_fit_get_the_users_line():
    with pytest.raises(rb.RaobustError, match=r"The data do not fit regression.stan: .*\(line 4\)"):
        rb.load(draws_of("regression"), model=program("regression", y=DATA["y"][:5]))
    with pytest.raises(rb.RaobustError, match=r"declares N \(line 2\), which is not in"):
        rb.load(draws_of("regression"), model=rb.StanProgram(PROGRAMS / "regression.stan"))


def test_a_program_that_does_not_compile_gets_stans_message():
    with pytest.raises(rb.RaobustError, match=r"(?s)does not compile.*line 15.*std_nromal"):
        rb.load(draws_of("regression"), model=edited("regression", "std_normal", "std_nromal"))


def test_an_empty_program_is_refused_before_it_is_compiled(tmp_path):
    (path := tmp_path / "empty.stan").touch()
    with pytest.raises(rb.RaobustError, match=r"empty.stan has no parameters"):
        rb.load(draws_of("regression"), model=rb.StanProgram(path))


def test_a_missing_cmdstan_is_named_with_the_way_forward(tmp_path, monkeypatch):
    draws = draws_of("regression")
    monkeypatch.setenv("CMDSTAN", str(tmp_path / "nowhere"))
    with pytest.raises(rb.RaobustError, match=r"needs CmdStan.*conda install"):
        rb.load(draws, model=program("regression"))


def test_a_program_as_windows_saves_it_is_the_same_program(tmp_path, fit):
    text = "// Größe\n" + (PROGRAMS / "regression.stan").read_text()
    for encoding in ("utf-8-sig", "cp1252"):
        (path := tmp_path / "my model.stan").write_text(text, encoding, newline="\r\n")
        saved = rb.load(draws_of("regression"), model=rb.StanProgram(path, DATA))
        terms = (each.backend.log_terms("y", each.free) for each in (saved, fit))
        np.testing.assert_array_equal(*terms)
