import pandas as pd
import pytest

import raobust as rb
from tests.cli.support import PRIORS

CLAIM = "P(mu > 0) > 0.85"
PLAN = f"""sources = "schools.nc"
claims = "BF01(mu = 0) > 0.1"
defaults = "priors"
priors = ["mu ~ Normal(0, 5)", "tau ~ HalfCauchy(5)"]

[any_prior]
claim = "{CLAIM}"
name = "tau"

[prior_map]
claim = "{CLAIM}"
name = "mu"
mu = [-1, 0, 1]
sigma = "3:5:3"

[bayes_factor]
hypothesis = "mu = 0"
priors = ["Normal(0, 2)", "mu ~ Normal(0, 3)"]
"""
FLAGS = {
    "any-prior": ("--claim", CLAIM, "--on", "tau"),
    "prior-map": ("--claim", CLAIM, "--on", "mu", "--axis", "mu=-1,0,1", "--axis", "sigma=3:5:3"),
    "bayes-factor": ("--hypothesis", "mu=0", "--try", "Normal(0, 2)", "--try", "mu ~ Normal(0, 3)"),
}
CALLS = {
    "any-prior": lambda fit: rb.any_prior(fit, CLAIM, "tau"),
    "prior-map": lambda fit: rb.prior_map(fit, CLAIM, "mu", mu=[-1, 0, 1], sigma=[3, 4, 5]),
    "bayes-factor": lambda fit: rb.bayes_factor(fit, "mu = 0", ["Normal(0, 2)", "Normal(0, 3)"]),
}


@pytest.mark.parametrize(
    ("command", "column", "words", "table"),
    [
        ("any-prior", "odds_factor", "holds under any prior that keeps tau between", "holds_on"),
        ("prior-map", "value", "mu sigma=3 sigma=4 sigma=5", "line"),
        ("bayes-factor", "bf10", "Bayes factor for mu ≠ 0", "rows"),
    ],
)
def test_flags_and_plans_give_what_python_does(run, folder, command, column, words, table):
    fit = rb.load("schools.nc", priors={"mu": "Normal(0, 5)", "tau": "HalfCauchy(5)"})
    expected = pytest.approx(list(CALLS[command](fit).to_frame()[column]))
    ran = run(command, "schools.nc", *PRIORS, *FLAGS[command], "--out", "a.png", "--csv", "a.csv")
    assert words in ran.text
    assert list(pd.read_csv("a.csv")[column]) == expected
    assert (folder / "a.png").read_bytes().startswith(b"\x89PNG")
    (folder / "plan.toml").write_text(PLAN)
    planned = run(command, "--plan", "plan.toml", "--json")
    assert list(planned.rows[column]) == expected
    assert planned.json[table]


def test_an_audit_judges_a_factor_and_names_the_tables_that_it_does_not_run(run, folder):
    (folder / "plan.toml").write_text('labels = "BF01(mu = 0) > 0.1 = No effect"\n' + PLAN)
    ran = run("audit", "--plan", "plan.toml")
    assert "No effect, BF01(mu = 0) > 0.1" in ran.text
    assert "raobust prior-map --plan plan.toml" in ran.err


@pytest.mark.slow
def test_an_example_has_its_model_and_so_reaches_the_tails(run):
    ran = run("any-prior", "--example", "eight-schools", *FLAGS["any-prior"], "--json")
    assert (ran.rows["outcome"][0], ran.rows["status"][0]) == ("some_priors", "ok")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("any-prior", "--claim", CLAIM), 'Add --on "tau"'),
        (("any-prior", *FLAGS["any-prior"], "--on", "mu"), "takes one --on"),
        (("any-prior", *FLAGS["any-prior"], "--out", "a.html"), "must end in .png"),
        (("any-prior", *FLAGS["any-prior"], "--plan", "plan.toml"), "A plan fixes"),
        (("prior-map", *FLAGS["any-prior"], "--axis", "mu=1,2"), "exactly two"),
        (("prior-map", *FLAGS["prior-map"][:6], "--axis", "sigma=1:2:0.5"), "how many"),
        (("prior-map", *FLAGS["prior-map"][:6], "--axis", "fit=1,2"), "sigma"),
        (("bayes-factor", "--hypothesis", "mu"), "Cannot read the hypothesis"),
        (("bayes-factor", "--hypothesis", "mu = 0", "--try", "tau ~ Flat()"), "not a prior on mu"),
        (("audit", "--claim", "BF10(mu) > 3"), "Cannot read the hypothesis"),
    ],
)
def test_bad_flags(run, words, message):
    assert message in run(*words, "schools.nc", *PRIORS).refusal


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table headed [any_prior]"),
        ('[any_prior]\nname = "tau"', "under [any_prior]"),
        ('[any_prior]\nclam = "x"', "claim"),
        ('[[any_prior]]\nname = "tau"', "one table"),
        ("[prior_map]\nseed = 1", "Move it up"),
        ("[prior_map]\nmu = [true]", "list of numbers"),
    ],
)
def test_bad_plans(run, folder, text, message):
    (folder / "plan.toml").write_text(f'sources = "schools.nc"\n{text}')
    assert message in run("any-prior", "--plan", "plan.toml").refusal
