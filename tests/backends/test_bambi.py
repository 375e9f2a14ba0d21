"""Real Bambi fits, against likelihoods written out from the stored draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import raobust as rb
from raobust.model.backend import SiteChange, Target
from tests.backends.pymc_support import SHORT_RUN, assert_moments, interpreted, pm
from tests.engine.refit.support import CHAINS, as_fit, sample

bmb = pytest.importorskip("bambi")
from raobust.backends.bambi.backend import from_bambi  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")


def table():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "x": rng.normal(3, 1, 24),
            "kind": np.tile(["lo", "mid+", "hi"], 8),
            "g": np.repeat(["p", "q", "r", "s"], 6),
            "n": 10,
            "hits": rng.binomial(10, 0.4, 24),
            "choice": rng.choice(["a", "b", "c"], 24),
        },
        index=[f"case {i}" for i in range(24)],
    )
    return data.assign(y=data["x"] + rng.normal(size=24))


def fitted(model, **options):
    # These draws need only be real, so short trajectories will do.
    with interpreted():
        return model.fit(**{**SHORT_RUN, "tune": 30, "nuts": {"max_treedepth": 2}, **options})


def unpack(tree, model):
    tree, live = from_bambi(tree, model)
    stored = {name: x.values[0] for name, x in tree["posterior"].data_vars.items()}
    return tree, live, stored, live.from_stored(stored)


def mixed_model():
    data = table()
    data.loc["case 2", "x"] = np.nan
    return bmb.Model("p(hits, n) ~ x + x:kind + (1 + kind|g)", data, "binomial", dropna=True)


@pytest.fixture(scope="module")
def mixed():
    model = mixed_model()
    return fitted(model, include_response_params=True), model


def test_centred_intercept_and_dropped_offsets(mixed):
    _, live, stored, free = unpack(*mixed)
    data = table().drop("case 2")
    assert "1|g_offset" not in stored
    np.testing.assert_allclose(free["1|g_offset"] * stored["1|g_sigma"][:, None], stored["1|g"])
    # Bambi computed `p` itself, from the stored draws.
    expected = stats.binom.logpmf(data["hits"], 10, stored["p"])
    np.testing.assert_allclose(live.log_terms("p(hits, n)", free), expected, atol=1e-6)
    assert live.sites["p(hits, n)"].family == "Binomial"
    assert not np.allclose(free["Intercept"], stored["Intercept"], atol=0.1)
    for name, x in live.to_stored(free, list(stored)).items():
        np.testing.assert_allclose(x, stored.pop(name), atol=1e-12)
    assert not stored


def test_the_centred_intercept_does_not_pass_for_the_stored_one():
    model = bmb.Model("y ~ x", table())
    fit = rb.load(fitted(model, draws=200), model=model)
    with pytest.raises(rb.RaobustError, match="center_predictors=False"):
        rb.bayes_factor(fit, "Intercept = 0", refit=False)
    for name, centred in [("Intercept", True), ("x", False)]:
        notes = rb.any_prior(fit, "P(x > 0) > 0.5", name, refit=False).notes
        assert any("predictors at their means" in note for note in notes) == centred


def test_labels_groupings_and_secondary_variables(mixed):
    before = mixed[0].copy(deep=True)
    tree, live, _, _ = unpack(*mixed)
    data = table().drop("case 2")
    assert mixed[0].identical(before)
    assert list(live.sites["p(hits, n)"].coords["__obs__"]) == list(data.index)
    assert list(tree["observed_data"]["__obs__"].values) == list(data.index)
    [grouping] = live.groupings
    assert (grouping.name, list(grouping.labels["p(hits, n)"])) == ("g", list(data["g"]))
    assert tree["posterior"].attrs["secondary"] == ["p"]
    assert live.framework == "Bambi"


def test_labels_that_the_user_set_are_kept(mixed):
    tree = mixed[0].copy()
    tree["observed_data"] = tree["observed_data"].to_dataset().assign_coords(__obs__=range(1, 24))
    _, live = from_bambi(tree, mixed[1])
    assert list(live.sites["p(hits, n)"].coords["__obs__"]) == list(range(1, 24))


def test_an_unbuilt_model_is_built_on_a_copy(mixed):
    unbuilt = mixed_model()
    with pm.Model() as other:
        _, live = from_bambi(mixed[0], unbuilt)
    assert (unbuilt.built, unbuilt.backend, other.named_vars) == (False, None, {})
    assert "kind|g_offset" in live.sites


def test_other_priors_are_refused(mixed):
    other = mixed_model()
    other.set_priors({"x": bmb.Prior("Normal", mu=0, sigma=10)})
    with pytest.raises(rb.RaobustError, match="priors or its data"):
        from_bambi(mixed[0], other)


@pytest.mark.slow
def test_a_distributional_model_with_aliases_and_repeated_row_labels():
    data = table().set_index("g", drop=False).rename_axis(None)
    data.iloc[1, 0] = np.nan
    model = bmb.Model(bmb.Formula("y ~ x", "sigma ~ x + (1|g)"), data, dropna=True)
    model.set_alias({"mu": {"Intercept": "a", "x": "b"}, "y": "outcome"})
    _, live, stored, free = unpack(fitted(model, omit_offsets=False), model)
    data = data.dropna()
    x, g = data["x"].to_numpy(), pd.factorize(data["g"])[0]
    mu = stored["a"][:, None] + stored["b"][:, None] * x
    log_sigma = stored["sigma_Intercept"][:, None] + stored["sigma_x"][:, None] * x
    expected = stats.norm.logpdf(data["y"], mu, np.exp(log_sigma + stored["sigma_1|g"][:, g]))
    np.testing.assert_allclose(live.log_terms("outcome", free), expected)
    assert list(live.sites["outcome"].coords["__obs__"]) == [0, *range(2, 24)]
    assert list(live.groupings[0].labels) == ["outcome"]


@pytest.mark.slow
def test_a_categorical_outcome_whose_draws_are_stored_transposed():
    def categorical():
        return bmb.Model("choice ~ x + kind + (1|g)", table(), "categorical")

    unbuilt = categorical()
    shape = unbuilt.conditional_parameters["p"].terms["x"].prior.args["sigma"].shape
    tree, live, _, free = unpack(fitted(categorical()), unbuilt)
    assert unbuilt.conditional_parameters["p"].terms["x"].prior.args["sigma"].shape == shape
    draws, data = tree["posterior"].to_dataset().isel(chain=0), table()
    for row, case in enumerate(data.head(4).itertuples()):
        eta = draws["Intercept"] + draws["x"] * case.x + draws["1|g"].sel(g__factor_dim=case.g)
        eta = eta + (draws["kind"].sel(kind_dim=case.kind) if case.kind != "hi" else 0)
        expected = special.log_softmax(np.c_[np.zeros(100), eta], axis=1)
        found = live.log_terms("choice", free)[:, row]
        np.testing.assert_allclose(found, expected[:, "abc".index(case.choice)])
    assert live.sites["choice"].family == "Categorical"


@pytest.mark.slow
def test_an_ordinal_outcome_whose_stored_p_is_not_pymcs():
    data = table().assign(grade=lambda rows: pd.Categorical(rows["choice"], ordered=True))
    model = bmb.Model("grade ~ x", data, "cumulative")
    _, live, stored, free = unpack(fitted(model, include_response_params=True), model)
    expected = np.log(stored["p"][:, np.arange(24), data["grade"].cat.codes])
    np.testing.assert_allclose(live.log_terms("grade", free), expected, atol=1e-6)
    assert live.to_stored(free, ["p"]) == {}


def test_a_refit_matches_the_conjugate_regression():
    data = table()
    wide = bmb.Prior("Normal", mu=0, sigma=5)
    model = bmb.Model("y ~ x", data, priors={"Intercept": wide, "x": wide, "sigma": 1.0})
    _, live, _, free = unpack(fitted(model), model)
    variables = list(model.backend.model.named_vars)
    kept = np.arange(24) >= 4
    tight = SiteChange(log_density=lambda x, _: -0.5 * (x / 0.2) ** 2, fixed=True)
    result = sample(as_fit(live, free), Target({"y": SiteChange(kept), "Intercept": tight}))
    # The prior is on the intercept at the mean of x, a mean that deletion does not move.
    design = np.c_[np.ones(24), data["x"] - data["x"].mean()][kept]
    covariance = np.linalg.inv(design.T @ design + np.diag([0.2**-2, 5.0**-2]))
    mean = covariance @ design.T @ data["y"][kept]
    stored = live.to_stored(result, ["Intercept", "x"])
    for name, row in (("Intercept", np.array([1, -data["x"].mean()])), ("x", np.array([0, 1]))):
        assert_moments(stored[name], CHAINS, row @ mean, np.sqrt(row @ covariance @ row))
    assert list(model.backend.model.named_vars) == variables
