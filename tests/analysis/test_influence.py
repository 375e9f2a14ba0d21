import numpy as np
import pytest
import xarray as xr
from scipy import stats

import raobust as rb
from raobust.examples import eight_schools
from tests.conjugate import joint_rows, stack_loss
from tests.normal_targets import exact_distance
from tests.reference import REFERENCE

STACK = stack_loss()
EXACT = np.array(REFERENCE["stackloss"]["joint influence, in row order"])


def test_stack_loss_from_stored_draws():
    rows = joint_rows(rb.influence(rb.load(STACK.tree(draws=20_000))))
    ok = rows["status"] == "ok"
    assert rows["case"].tolist() == list(range(21))
    assert ok.sum() >= 17
    assert not ok[20]
    assert (np.abs(rows["distance"] - EXACT) <= 4 * rows["mcse"])[ok].all()


def test_stack_loss_with_its_model_is_all_ok():
    frame = rb.influence(STACK.fit()).to_frame()
    rows = frame[frame["quantity"] == "(joint)"]
    assert set(frame["status"]) == {"ok"}
    assert (np.abs(rows["distance"] - EXACT) <= 4 * rows["mcse"]).all()
    (mean, cov), (new_mean, new_cov) = STACK.posterior(), STACK.posterior([20])
    sd, worst = np.sqrt(np.diag(cov)), frame[frame["case"] == 20][1:]
    marginals = exact_distance((new_mean - mean) / sd, np.sqrt(np.diag(new_cov)) / sd)
    assert set(worst["method"]) == {"refit"}
    assert (np.abs(worst["distance"] - marginals) <= 4 * worst["mcse"]).all()
    assert worst["shift"].to_numpy() == pytest.approx((new_mean - mean) / sd, abs=0.1)


def test_groups_by_label_by_coordinate_and_by_drop():
    labels = np.array(list("abcdefg") * 3)
    tree = STACK.tree(draws=20_000)
    tree["log_likelihood"] = tree["log_likelihood"].to_dataset().assign_coords(day=("row", labels))
    fit = rb.load(tree)
    rows = joint_rows(rb.influence(fit, labels, []))
    assert rows["case"].tolist() == list("abcdefg")
    assert joint_rows(rb.influence(fit, "day", []))["distance"].equals(rows["distance"])
    assert joint_rows(rb.sensitivity(fit, rb.drop([4, 11, 18]), []))["distance"][
        0
    ] == pytest.approx(rows["distance"][4])
    assert rows["distance"][4] == pytest.approx(
        STACK.distance([4, 11, 18]), abs=4 * rows["mcse"][4]
    )


def test_several_outcomes_and_dimensions():
    tree = STACK.tree()
    terms = tree["log_likelihood"]["y"].values
    split = xr.Dataset(
        {
            "grid": (("chain", "draw", "site", "day"), terms[..., :12].reshape(4, 1000, 3, 4)),
            "rest": (("chain", "draw", "row"), terms[..., 12:20]),
            "more": (("chain", "draw", "other"), terms[..., 20:]),
        },
        {"site": list("PQR")},
    )
    fit = rb.load(
        xr.DataTree.from_dict(
            {"posterior": tree["posterior"].to_dataset(), "log_likelihood": split}
        )
    )
    rows, flat = (
        joint_rows(rb.influence(fit, var_names=[])),
        joint_rows(rb.influence(rb.load(tree), var_names=[])),
    )
    assert rows["distance"].to_numpy() == pytest.approx(flat["distance"].to_numpy())
    assert rows[["variable", "case"]].values[[6, 13]].tolist() == [["grid", "Q,2"], ["rest", 1]]
    dropped = rb.sensitivity(
        fit, [rb.drop([("Q", 2)]), rb.drop({"rest": [0]}), rb.drop("more[0]")], []
    )
    assert joint_rows(dropped)["distance"].tolist() == pytest.approx(
        flat["distance"][[6, 12, 20]].tolist()
    )
    assert joint_rows(rb.influence(fit, "site", []))["case"].tolist() == list("PQR")
    with pytest.raises(rb.RaobustError, match="Say which"):
        rb.sensitivity(fit, rb.drop(0))


def test_a_nan_is_never_skipped_in_a_group():
    tree = STACK.tree()
    tree["log_likelihood"]["y"].values[0, 0, 3] = np.nan
    rows = joint_rows(rb.influence(rb.load(tree), np.arange(21) // 2, []))
    assert rows["distance"].isna().tolist() == [False, True] + [False] * 9
    assert rows["status"][1] == "unreliable"


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([1, 2], "2 labels, but y has 21"),
        ("rwo", "Did you mean 'row'"),
        ([None] + [1] * 20, "no group label"),
    ],
)
def test_bad_groups(groups, message):
    with pytest.raises(rb.RaobustError, match=message):
        rb.influence(rb.load(STACK.tree()), groups)


def test_a_result_past_the_limit_is_refused_before_any_work():
    wide = np.broadcast_to(np.random.default_rng(0).normal(size=(1, 100, 1)), (1, 100, 100_000))
    with pytest.raises(rb.RaobustError, match="Narrow var_names"):
        rb.influence(rb.load({"b": wide[..., :5000]}, log_likelihood={"y": wide}))


def test_an_observation_that_bounds_the_posterior_is_not_ok():
    y = np.array([0.3, 0.5, 2.0, 0.1, 0.4, 0.2, 0.6, 0.3])
    top = 2.0 * stats.pareto(7).rvs((4, 1000), random_state=0)
    model = rb.Model({"top": "HalfFlat()"}, {"y": "Uniform(0, top)"}, data={"y": y})
    assert joint_rows(rb.influence(rb.load({"top": top}, model=model)))["status"][2] == "unreliable"


def test_eight_schools_need_no_refit_and_agree_with_one():
    fit = eight_schools.fit()
    names = ["mu", "tau", "theta[A]", "theta[B]", "theta[A] > theta[B]"]
    integrated = rb.influence(fit, var_names=names, refit=False).to_frame()
    assert set(integrated["status"]) == {"ok"}
    school = integrated[integrated["case"] == "A"][1:]
    assert school["own_effect"].tolist() == [False, False, True, False, True]
    refitted = rb.sensitivity(fit, rb.drop("A"), names, refit=True).to_frame()[1:]
    for value, error in (("distance", "mcse"), ("mean", "mean_mcse")):
        bars = np.hypot(school[error].to_numpy(), refitted[error].to_numpy())
        assert (np.abs(school[value].to_numpy() - refitted[value].to_numpy()) <= 4 * bars).all()
