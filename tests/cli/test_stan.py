"""A Stan program and its data, named by flags or by a plan."""

import json
import shutil

import numpy as np
import pytest

from raobust.backends.stan.program import StanProgram
from raobust.backends.stan.sampling import sampled
from tests.stan.support import PROGRAMS, data_of, need_cmdstan

LIVE = ("--model", "m.stan", "--data", "m.json")
ASKED = ("--try", "x ~ Normal(-1, 0.2)", "--defaults", "none", "--json")


@pytest.fixture
def files(folder):
    shutil.copy(PROGRAMS / "regression.stan", "m.stan")
    data = {name: np.asarray(x).tolist() for name, x in data_of("regression").items()}
    (folder / "m.json").write_text(json.dumps(data))


@pytest.mark.slow
def test_stored_draws_no_draws_and_a_plan_agree(run, folder, files):
    need_cmdstan()
    with sampled(StanProgram("m.stan", "m.json"), 4, 500, 3) as written:
        chains = [shutil.copy(path, f"output_{i}.csv") for i, path in enumerate(written)]
    stored = run("audit", *chains, *LIVE, *ASKED, "--seed", 3)
    assert set(stored.rows["method"]) == {"refit"}
    assert {"m.stan", "m.json"} <= {x["name"] for x in stored.json["provenance"]["sha256"]}
    fresh = run("audit", *LIVE, *ASKED, "--seed", 3, "--draws", 500, "--save-fit", "fit.nc")
    assert fresh.rows.equals(stored.rows)
    (folder / "plans").mkdir()
    (folder / "plans" / "plan.toml").write_text(
        'sources = "../fit.nc"\nmodel = "../m.stan"\ndata = "../m.json"\nseed = 3\n'
        'alternatives = "x ~ Normal(-1, 0.2)"\ndefaults = []\n'
    )
    assert run("audit", "--plan", "plans/plan.toml", "--json").rows.equals(stored.rows)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("schools.nc", "--data", "m.json"), "--data is for a Stan program"),
        (("schools.nc", *LIVE, "--draws", 500), "nothing is sampled"),
        (("schools.nc", *LIVE, "--save-fit", "fit.nc"), "given no draws"),
        (("--model", "m.stan", "--data", "other.json"), "other.json"),
        ((*LIVE, "--save", "m.json"), "m.json"),
    ],
)
def test_refusals(run, files, words, cause):
    assert cause in run("audit", *words).refusal
