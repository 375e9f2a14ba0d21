import hashlib
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raobust import RaobustError
from raobust.cli.plan import _READERS, read_plan
from raobust.cli.reading import find_files
from raobust.cli.request import Request

FROZEN = Path(__file__).parents[1] / "data" / "plan_format_1.toml"
FIT = 'sources = ["schools.nc"]\n'


def test_the_frozen_plan_does_what_its_flags_do(run, folder, monkeypatch):
    shutil.copy(FROZEN, "audit.toml")
    flags = run(
        *("audit", "schools.nc", "--json", "--groups", "region", "--var", "mu", "--var", "tau"),
        *("--claim", "P(mu > 0) > 0.6", "--claim", "mean(tau) < 20", "--bounds", "tau=0,"),
        *("--prior", "mu ~ Normal(0, 5)", "--prior", "tau ~ cauchy(0, 5)"),
        *("--prior", "theta ~ Normal(mu, tau)", "--try", "tau ~ HalfNormal(5)"),
        *("--seed", 7, "--max-refits", 0),
    )
    (folder / "elsewhere").mkdir()
    monkeypatch.chdir(folder / "elsewhere")
    planned = run("audit", "--plan", "../audit.toml", "--json", "--save", "result.json")
    assert planned.json["rows"] == flags.json["rows"]
    assert planned.json["claims"] == flags.json["claims"]
    assert len(planned.json["claims"]) == 2
    saved = Path("result.json").read_text()
    for name in ("audit.toml", "schools.nc"):
        assert hashlib.sha256((folder / name).read_bytes()).hexdigest() in saved


def test_a_plan_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "audit.toml"
    path.write_bytes(FROZEN.read_bytes())
    clean = read_plan(path)
    path.write_text(FROZEN.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read_plan(path) == clean
    path.write_text(FROZEN.read_text(), encoding="utf-16")
    with pytest.raises(RaobustError, match="Save the plan as UTF-8"):
        read_plan(path)


def test_files_and_patterns_start_from_the_plans_folder(tmp_path):
    folder = tmp_path / "trial [2]"
    folder.mkdir()
    for name in ("out_1.csv", "out_2.csv"):
        (folder / name).write_text("x")
    (folder / "a.toml").write_text('sources = "out_*.csv"\nmodel = "m.py:model"')
    request = read_plan(folder / "a.toml")
    assert find_files(request.sources) == [folder / "out_1.csv", folder / "out_2.csv"]
    assert request.model == (folder / "m.py", "model")


def test_every_setting_has_a_key():
    assert {*_READERS, "plan"} == {*Request.__dataclass_fields__, "format"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2\nnovelty = 1", "Upgrade raobust"),
        ('format = "1"', "whole number"),
        (FIT + "clams = []", "Did you mean 'claims'"),
        (FIT + "max-refits = 1", "Did you mean 'max_refits'"),
        (FIT + "try = []", "Did you mean 'alternatives'"),
        (FIT + 'out = "a.html"', "--out on the command line"),
        (FIT + "seed = true", "whole number"),
        (FIT + "seed = 1.5", "whole number"),
        (FIT + "seed = -1", "seed must be from 0"),
        (FIT + "claims = [0.9]", "Each item of claims must be text"),
        (FIT + 'claims = ["mu > 0"]', "Cannot read the claim"),
        (FIT + 'groups = ["a"]', "groups must be text"),
        (FIT + '[priors]\nmu = "Normal(0, 5)"\nseed = 1', "Move it up"),
        (FIT + '[priors]\nmu = "Normal(0, 5)"\nclaims = "P(mu > 0) > 0.9"', "Move it up"),
        (FIT + '[priors]\nsd.a = "HalfNormal(1)"', "needs the quotes"),
        (FIT + "[bounds]\ntau = [0]", "[0, inf]"),
        (FIT + 'family = "poisson"', "Add formula"),
        (FIT + 'model = "m.py:m"\npriors = ["a ~ Normal(0, 1)"]', "use alternatives"),
        (FIT + FIT, "not valid TOML"),
        ('sources = ["C:\\Users\\fit.nc"]', "write / between folders"),
        ("seed = 1", "nothing to audit"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * 1_000_001, "at most 1,000,000 bytes"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_bad_plan_is_named_with_its_fault(run, text, message):
    Path("audit.toml").write_text(text)
    refusal = run("audit", "--plan", "audit.toml").refusal
    assert message in refusal
    assert "audit.toml" in refusal


@pytest.mark.parametrize(
    "words", [("schools.nc",), ("--seed", 0), ("--claim", "P(mu > 0) > 0.5"), ("--max-refits", 0)]
)
def test_flags_cannot_change_a_plan(run, words):
    shutil.copy(FROZEN, "audit.toml")
    assert "A plan fixes the analysis" in run("audit", "--plan", "audit.toml", *words).refusal


def test_no_output_replaces_the_plan(run):
    shutil.copy(FROZEN, "audit.toml")
    assert "is an input" in run("audit", "--plan", "audit.toml", "--save", "audit.toml").refusal


def test_reading_runs_nothing(folder):
    Path("m.py").write_text("open('ran', 'w')")
    Path("a.toml").write_text(FIT + 'model = "m.py:model"')
    read_plan(Path("a.toml"))
    for key, lead in (("claims", ""), ("priors", "a ~ "), ("bounds", "a>"), ("alternatives", "a~")):
        Path("a.toml").write_text(FIT + f"{key} = \"{lead}open('ran', 'w')\"")
        with pytest.raises(RaobustError):
            read_plan(Path("a.toml"))
    assert not Path("ran").exists()


_TEXT = st.text(max_size=20) | st.sampled_from(
    ["a.nc", "~x/*.csv", "m.py:m", "P(a > 0) > 0.9", "a ~ Normal(0, 1)", "a=0,", "bacteria", ","]
)
_VALUES = st.recursive(
    _TEXT.map(json.dumps)
    | st.integers().map(str)
    | st.sampled_from(["inf", "nan", "true", "1.5", "2020-01-01"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.tuples(_TEXT.map(json.dumps), inner).map(lambda pair: "{{{} = {}}}".format(*pair))
    ),
    max_leaves=4,
)
_PLANS = st.dictionaries(st.sampled_from(sorted(_READERS)), _VALUES, max_size=2).map(
    lambda keys: "\n".join(f"{key} = {x}" for key, x in ({"sources": '"a.nc"'} | keys).items())
)


@settings(derandomize=True, deadline=None, max_examples=250)
@given(content=st.binary(max_size=40) | (st.text(max_size=60) | _PLANS).map(str.encode))
def test_any_file_is_a_request_or_an_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_bytes(content)
    try:
        assert isinstance(read_plan(path), Request)
    except RaobustError as error:
        assert "any.toml" in str(error)
