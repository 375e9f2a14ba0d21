"""A change made by raobust, against the program edited directly and sampled again by CmdStan."""

import numpy as np
import pytest

import raobust as rb
from raobust.model.priors import prior_sites
from tests.stan.support import data_of, edited, fit_of, program, sample
from tests.worked.exact import assert_within_error

pytestmark = pytest.mark.slow


def only(name, keep):
    data = data_of(name)
    rows = {key: x[keep] for key, x in data.items() if np.ndim(x)}
    return program(name, N=int(keep.sum()), **rows)


EDITS = {
    "a prior": (
        "clinics",
        "precision ~ Gamma(12, 1)",
        lambda: edited("clinics", "gamma(2, 1)", "gamma(12, 1)"),
    ),
    "groups": (
        "clinics",
        rb.drop(list(range(1, 25))),
        lambda: only("clinics", data_of("clinics")["clinic"] > 6),
    ),
    "a likelihood": (
        "growth",
        "height ~ StudentT(nu=2)",
        lambda: edited("growth", "~ normal(", "~ student_t(2, "),
    ),
    "observations": ("growth", rb.drop([1, 2, 3]), lambda: only("growth", np.arange(25) > 2)),
}
WATCHED = {"clinics": ["odds_ratio", "sigma"], "growth": ["start", "speed", "sigma"]}


@pytest.mark.parametrize(("name", "change", "edit"), EDITS.values(), ids=EDITS)
def test_agreement(name, change, edit):
    fit, watched = fit_of(name), WATCHED[name]
    ours = rb.sensitivity(fit, change, watched).to_frame().set_index("quantity").loc[watched]
    theirs = rb.compare_draws(fit, rb.load(sample(edit(), 4000, seed=2)), watched)
    theirs = theirs.to_frame().set_index("quantity").loc[watched]
    assert set(ours["status"]) == {"ok"}
    assert ours["distance"].max() > 0.2
    for value, error in (("distance", "mcse"), ("mean", "mean_mcse")):
        assert_within_error(ours[value], theirs[value], np.hypot(ours[error], theirs[error]))


@pytest.mark.parametrize(
    ("name", "claim", "priors", "left_out"),
    [
        (
            "clinics",
            "P(odds_ratio > 1) > 0.6",
            {"alpha", "effect", "precision"},
            {"events": 48, "clinic": 12},
        ),
        ("growth", "P(speed > 0.1) > 0.6", {"top", "start", "speed", "sigma"}, {"height": 25}),
    ],
)
def test_an_audit_with_nothing_declared(name, claim, priors, left_out):
    audit = rb.audit(fit_of(name), claims=[claim])
    rows = audit.to_frame()
    assert {site.name for site in prior_sites(fit_of(name))} == priors
    assert set(rows.query("kind == 'prior'")["input"]) >= priors
    for what, count in left_out.items():
        cases = rows["perturbation"].str.extract(rf"^without {what}[ \[](\d+)\]?$")[0].dropna()
        assert set(cases.astype(int)) == set(range(1, count + 1))
    assert (rows["status"] == "ok").mean() >= 0.97
    assert list(audit.claims["verdict"]) == ["robust"]


def test_groups_are_named_by_their_index_array():
    rows = rb.influence(fit_of("clinics"), groups="clinic", var_names=[], refit=False).to_frame()
    assert sorted(rows["case"]) == list(range(1, 13))
    arms = rb.influence(fit_of("clinics"), groups="treated", var_names=[], refit=False)
    assert sorted(arms.to_frame()["case"]) == [0, 1]
