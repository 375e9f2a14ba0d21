import json

import pytest
import typer
from typer.testing import CliRunner

from raobust import RaobustError
from raobust.cli.prior import prior


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(prior)
    return lambda *words: CliRunner().invoke(app, list(words), catch_exceptions=False).stdout


def test_prints_modes_and_regions_and_writes_the_figure(run, tmp_path):
    printed = run("Beta(1.05, 2.05)", "--family", "bernoulli")
    for expected in ("0.26190", "0.04545", "Invariant 95% region", "prior.png"):
        assert expected in printed
    assert (tmp_path / "prior.png").read_bytes().startswith(b"\x89PNG")


def test_json_is_strict_even_for_a_flat_density(run, tmp_path):
    words = ("Beta(0.5, 0.5)", "--family", "bernoulli", "--chart", "1/theta", "--out", "a.svg")
    document = json.loads(run(*words, "--json"), parse_constant=pytest.fail)
    modes = [(x["chart"], x["kind"], x["value"]) for x in document["rows"] if x["result"] == "mode"]
    assert modes == [("invariant", "flat", None), ("1/theta", "boundary", 1)]
    assert b"<svg" in (tmp_path / "a.svg").read_bytes()


def test_fixed_parameters_and_another_chart(run):
    printed = run("InverseGamma(3, 2)", "--family", "gamma", "--fix", "alpha=2", "--on", "scale")
    assert "rate = 1.5000" in printed


def test_no_figure_for_more_than_two_dimensions(run, tmp_path):
    assert "p[3] = 0.37500" in run("Dirichlet([2, 3, 4, 5])", "--family", "categorical")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--out", "a.txt"), "must end in"),
        (("--fix", "n"), "alpha=2"),
        (("--fix", "family=1"), "Unknown argument"),
        (("--chart", "sin(9 * p)"), "one-to-one"),
        (("--probability", "95"), "between 0 and 1"),
    ],
)
def test_bad_input_writes_nothing(run, tmp_path, words, message):
    with pytest.raises(RaobustError, match=message):
        run("Beta(2, 2)", "--family", "binomial", *words)
    assert not list(tmp_path.iterdir())
