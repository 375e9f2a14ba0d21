import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from scipy import stats

import raobust as rb
from tests.reference import REFERENCE

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_curves_are_the_densities():
    path = rb.geodesic("Normal(0, 1)", "SkewNormal(alpha=5)")
    lines = path.plot(linear=True, ax=Figure().subplots()).lines
    start, end, middle, linear = (line.get_ydata() for line in lines)
    np.testing.assert_allclose(start, stats.norm.pdf(lines[0].get_xdata()))
    np.testing.assert_allclose(middle, path.at(0.5).pdf(lines[2].get_xdata()))
    np.testing.assert_allclose(linear, (start + end) / 2)


@pytest.mark.parametrize(
    "pair",
    [
        ("Poisson(3)", "Binomial(10, 0.6)"),
        ("VonMises(1, 2)", "WrappedLaplace(1, 2)"),
        ("Gamma(0.01, 0.01)", "LogNormal(0, 5)"),
    ],
)
def test_other_spaces(pair):
    ax = rb.geodesic(*pair).plot([0.25, 0.75], ax=Figure().subplots())
    assert len(ax.lines) == 4
    assert all(np.isfinite(line.get_xydata()).all() for line in ax.lines)
    assert not any(text.get_parse_math() for text in ax.get_legend().get_texts())


def test_three_dimensions_are_refused():
    path = rb.geodesic(*(stats.multivariate_normal(np.full(3, mean)) for mean in (0, 1)))
    with pytest.raises(rb.RaobustError, match="Cannot draw"):
        path.plot()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("skew_normal_geodesic", REFERENCE["densities"]["Normal(0, 1) to SkewNormal(alpha=5)"]),
        ("bivariate_normals", REFERENCE["densities"]["bivariate normals"]["distance"]),
    ],
)
def test_the_worked_examples(name, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--out", str(tmp_path)])
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    plt.close()
    assert f"distance: {expected}" in capsys.readouterr().out
    assert plt.imread(tmp_path / f"{name}.png").std() > 0
