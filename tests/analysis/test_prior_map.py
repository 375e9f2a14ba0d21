import numpy as np
import pytest
from scipy import stats

import raobust as rb
from tests.conjugate import NormalMean

MODEL, CLAIM = NormalMean(np.array([2.5]), "Normal(0, 2)"), "P(mu > 0) > 0.9"
AXES = {"mu": np.linspace(-6, 1, 8), "sigma": np.linspace(0.5, 3, 6)}


def exact(rows):
    precision = 1 + rows["sigma"] ** -2.0
    return stats.norm.cdf((2.5 + rows["mu"] / rows["sigma"] ** 2) / precision**0.5)


def test_cells_and_line_are_right_and_refits_are_shared():
    runs = []

    def sample(*arguments):
        runs.append(1)
        return MODEL.sample(*arguments)

    found = rb.prior_map(MODEL.fit(sample=sample), CLAIM, "mu", **AXES)
    rows = found.to_frame()
    assert set(rows["status"]) == {"ok"}
    assert (abs(rows["value"] - exact(rows)) < 4 * rows["mcse"]).all()
    assert len(found.line) > 4
    assert exact(found.line) == pytest.approx(0.9, abs=0.03)
    assert found.baseline == {"mu": 0, "sigma": 2}
    assert len(runs) < (rows["method"] == "refit").sum() / 2


def test_a_borrowing_weight_and_the_borrowed_mean():
    model = NormalMean(np.array([1.0]), "0.6 * Normal(0.5, 0.3) + 0.4 * Normal(0, 2)")
    found = rb.prior_map(model.fit(), CLAIM, "mu", weight=[0, 0.5, 0.9], mu=[-0.5, 0.5, 1])
    assert found.baseline == {"weight": 0.6, "mu": 0.5}
    for row in found.to_frame().itertuples():
        prior = row.weight * stats.norm(row.mu, 0.3).pdf(model.grid)
        prior += (1 - row.weight) * stats.norm(0, 2).pdf(model.grid)
        truth = model.mean(np.log(prior) - (model.grid - 1) ** 2 / 2, lambda mu: mu > 0)
        assert row.value == pytest.approx(truth, abs=4 * row.mcse)


def test_without_a_model_distant_cells_are_hatched():
    found = rb.prior_map(MODEL.stored(), CLAIM, "mu", **AXES)
    short = (found.to_frame()["status"] != "ok").sum()
    assert 0 < short < 48
    assert sum(bool(x.get_hatch()) for x in found.plot().collections) == short + 1
    assert "could not be judged" in repr(found)


def test_the_colours_span_only_the_probabilities_that_there_are():
    found = rb.prior_map(MODEL.fit(), CLAIM, "mu", **AXES)
    norm, values = found.plot().collections[0].norm, found.to_frame()["value"]
    assert list(norm([values.min(), 0.9, values.max()])) == pytest.approx([0, 0.5, 1])


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"mu": [0, 1]}, "exactly two"),
        ({"mu": [0, 1], "sgma": [1, 2]}, "sigma"),
        ({"mu": [0, 1], "sigma": 1}, "two or more"),
        ({"mu": [0, 1], "sigma": [-1, 1]}, "positive"),
        ({"mu": range(100), "sigma": range(1, 100)}, "at most"),
    ],
)
def test_refusals(axes, message):
    with pytest.raises(rb.RaobustError, match=message):
        rb.prior_map(MODEL.stored(), CLAIM, "mu", **axes)
