import io
from functools import cache

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

import raobust as rb
from tests.conjugate import NormalMean, joint_rows, stored_schools
from tests.report import support

schools = cache(stored_schools)
PATH = rb.contaminate("mu", "Normal(-5, 5)")
CLASS = rb.contaminate("mu", [f"Normal({mean}, 4)" for mean in range(-6, 8, 2)])
RESULTS = {
    "swaps": lambda: rb.sensitivity(schools(), rb.swap("tau", ["HalfNormal(5)", "Gamma(90, 1)"])),
    "path": lambda: rb.sensitivity(schools(), PATH),
    "class": lambda: rb.sensitivity(schools(), CLASS, var_names=[]),
    "one eps": lambda: rb.sensitivity(schools(), rb.contaminate("mu", "Normal(1, 3)", eps=0.5)),
    "path and swap": lambda: rb.sensitivity(schools(), [PATH, "tau ~ HalfNormal(5)"]),
    "groups": lambda: rb.influence(schools(), groups=list("aabbccdd")),
    "local": lambda: rb.local_sensitivity(schools(), PATH, against="Normal(1, 5)"),
    "comparison": lambda: rb.compare_draws(schools(), schools(seed=1)),
    "no tip": lambda: rb.tipping_point(schools(), "P(mu > 0) > 0.5", CLASS),
    "tip of a vague prior": lambda: rb.tipping_point(
        schools(), "mean(tau) > 3", "tau ~ Gamma(0.1, 0.1)"
    ),
    "fewest": lambda: rb.fewest_to_overturn(schools(), "P(mu > 0) > 0.99"),
    "audit": support.schools,
    "awkward audit": support.awkward,
}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def texts(ax):
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return [each.get_text() for each in ax.figure.findobj(Text) if each.get_text()]


def line(ax, name):
    return next(each for each in ax.lines if each.get_label().startswith(name))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", RESULTS)
def test_every_result_draws_and_prints_and_leaves_the_settings_alone(name):
    result = RESULTS[name]()
    plt.figure()  # the first figure settles the backend
    before = mpl.rcParams.copy()
    ax = result.plot()
    assert type(ax.figure) is Figure
    assert ax.get_title("left") in texts(ax)
    assert ax.has_data()
    assert dict.items(mpl.rcParams) == dict.items(before)
    assert "nan" not in repr(result).split()


def test_given_axes_are_the_only_ones_used():
    ax = Figure().subplots()
    assert support.schools().plot(ax) is ax
    assert (ax.figure.axes, plt.get_fignums()) == ([ax], [])
    with pytest.raises(rb.RaobustError, match="one Matplotlib Axes"):
        support.schools().plot(Figure().subplots(2))


def test_bars_are_the_distances_and_only_ok_ones_are_solid():
    result = rb.influence(schools())
    rows, ax = joint_rows(result), result.plot()
    for hatched in (False, True):
        widths = [bar.get_width() for bar in ax.patches if bool(bar.get_hatch()) == hatched]
        expected = rows["distance"][(rows["status"] != "ok") == hatched]
        assert len(widths)
        np.testing.assert_allclose(sorted(widths), sorted(expected))


def test_a_path_is_solid_only_where_it_is_ok():
    result = rb.sensitivity(schools(), rb.contaminate("mu", "Normal(-8, 4)"), var_names=[])
    rows, ax = joint_rows(result), result.plot()
    ok = rows["status"] == "ok"
    np.testing.assert_array_equal(line(ax, "(all").get_ydata(), rows["distance"].where(ok))
    np.testing.assert_array_equal(line(ax, "rough").get_ydata(), rows["distance"][~ok])


def test_a_class_names_its_extremes():
    result = RESULTS["class"]()
    assert f"farthest: {result.farthest()['perturbation'][0]}" in texts(result.plot())


def test_of_many_observations_the_outlier_is_named_and_the_unknown_is_not_at_zero():
    rng = np.random.default_rng(0)
    y, mu = rng.normal(size=3000), rng.normal(0, 3000**-0.5, (1, 400))
    y[1234] = 30
    fit = rb.load({"mu": mu}, log_likelihood={"y": -0.5 * (y - mu[..., None]) ** 2})
    result = rb.influence(fit, var_names=[])
    failed = {"distance": np.nan, "status": "unreliable"}
    ax = support.with_rows(result, lambda rows: rows["case"] == 5, **failed).plot()
    assert ax.texts[0].get_text().rstrip("?") == "1234"
    assert sum(len(each.get_xdata()) for each in ax.lines) < 1300
    assert line(ax, "unknown").get_xydata().tolist() == [[5, 1]]
    assert "the largest in each stretch" in ax.get_xlabel()


def test_the_tipping_prior_is_drawn_beside_the_baseline():
    result = rb.tipping_point(schools(), "P(mu > 0) > 0.85", PATH)
    curve, priors = result.plot().figure.axes
    assert line(curve, "tips").get_xydata().tolist() == [[result.eps, 0.85]]
    x = line(priors, "tipping").get_xdata()
    old, far = stats.norm(0, 5).pdf(x), stats.norm(-5, 5).pdf(x)
    angle = np.arccos(np.exp(-1 / 8))
    a, b = np.sin(np.array([1 - result.eps, result.eps]) * angle) / np.sin(angle)
    np.testing.assert_allclose(line(priors, "baseline").get_ydata(), old)
    exact = (a * old**0.5 + b * far**0.5) ** 2
    np.testing.assert_allclose(line(priors, "tipping").get_ydata(), exact, rtol=1e-5)


@pytest.mark.parametrize(("claim", "side"), [("P(mu > 0) > 0.85", -1), ("P(mu < 0) < 0.15", 1)])
def test_the_shade_is_on_the_side_where_the_claim_fails(claim, side):
    (shade,) = rb.tipping_point(schools(), claim, PATH).plot().patches
    assert np.sign(shade.get_height()) == side


def test_the_prior_of_an_angle_is_drawn_around_a_circle():
    angles = np.random.default_rng(0).vonmises(0.3, 3, (4, 1000))
    fit = rb.load({"a": angles}, priors={"a": "VonMises(0, 0.5)"}, circular=["a"])
    result = rb.tipping_point(fit, "P(sin(a) > 0) > 0.6", "a ~ VonMises(-1.5, 1.5)")
    ring = result.plot().figure.axes[1]
    x, height = line(ring, "tipping").get_data()
    assert ring.name == "polar"
    assert np.trapezoid(height, x) == pytest.approx(1)


def test_the_fewest_are_marked_past_the_bound():
    fit = NormalMean(np.r_[np.zeros(20), 3.0, 3.0]).stored()
    result = rb.fewest_to_overturn(fit, "P(mu > 0) > 0.8")
    ((count, value),) = line(result.plot(), "overturned").get_xydata()
    # Without one of the two, the posterior is Normal(3/22, 1/22).
    assert (count, value) == (1, pytest.approx(stats.norm.cdf(3 / 22**0.5), abs=0.03))


def test_an_unconverged_baseline_is_on_the_picture():
    ax = support.divergent().plot()
    assert ax.get_title("left").startswith("WARNING: The baseline has not converged")
    assert not any("holds" in each for each in texts(ax))


@pytest.mark.filterwarnings("error")
def test_names_stay_text():
    shown = " ".join(texts(rb.influence(support.awkward_fit()).plot())).replace("\n", " ")
    assert all(each in shown for each in (r"$\frac{a$ & $b$", r"\x1b[31mred", "Zoë"))
    # In a font that has them, or else spelled out: never as empty boxes.
    assert "東京" in shown or r"\u6771\u4eac" in shown
