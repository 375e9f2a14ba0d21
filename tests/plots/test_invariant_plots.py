import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import raobust as rb


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    ("dist", "family"),
    [
        ("Beta(1.05, 2.05)", "bernoulli"),
        ("Gamma(3, 2)", "poisson"),
        ("VonMises(3, 2)", "von_mises_mean"),
        (np.random.default_rng(0).gamma(4, size=1000), "normal_scale"),
    ],
    ids=["beta", "gamma", "circle", "draws"],
)
def test_area_is_probability_in_every_panel(dist, family):
    axes = rb.invariant_density(dist, family).plot()
    assert axes[-1].get_xlabel() == "Fisher arc length"
    for ax in axes:
        x, y = ax.lines[0].get_data()
        assert np.trapezoid(y, x) == pytest.approx(1, abs=0.03)


def test_the_quarter_circle_has_radius_two_and_the_curtain_area_one():
    x, y, z = rb.invariant_density("Beta(2, 3)", "bernoulli").plot_manifold().lines[1].get_data_3d()
    np.testing.assert_allclose(np.hypot(x, y), 2)
    assert np.hypot(np.diff(x), np.diff(y)) @ z[1:] == pytest.approx(1, abs=1e-3)
    with pytest.raises(rb.RaobustError, match="bernoulli"):
        rb.invariant_density("Gamma(2, 3)", "poisson").plot_manifold()


def test_results_draw_themselves():
    density = rb.invariant_density("Beta(2, 3)", "bernoulli")
    marker = density.mode().plot().lines[1]
    assert marker.get_xdata()[0] == pytest.approx(density.manifold.arc_length(1.5 / 4))
    assert density.ordinary_mode("logit").plot().get_xlabel() == "logit(p)"
    assert density.region().plot().collections[0].get_label() == "95% region"
    assert len(rb.invariant_mode("HalfFlat()", "poisson").plot().lines[0].get_xdata()) > 100


def test_two_parameters_are_contours_and_more_are_refused():
    axes = rb.invariant_density("Dirichlet([2, 3, 4])", "categorical").plot([])
    np.testing.assert_allclose(axes[-1].lines[-1].get_xydata(), [[1.5 / 7.5, 2.5 / 7.5]])
    with pytest.raises(rb.RaobustError, match="needs two"):
        rb.invariant_density("Dirichlet([2, 3, 4, 5])", "categorical").plot()


def test_names_stay_text():
    family = rb.Manifold(lambda x: 1 / x, bounds=(0, None), parameters=r"$\bad$", name=r"$\worse$")
    axes = rb.invariant_density("Gamma(3, 2)", family).plot([rb.Chart(np.log, name=r"$\no$")])
    axes[0].figure.savefig(io.BytesIO())
    assert axes[0].get_xlabel() == r"$\no$"
