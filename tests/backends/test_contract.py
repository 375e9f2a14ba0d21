"""The same two models, through every source, must give the exact answers.

regression:  y ~ Normal(Intercept + x * centred, 1);    x ~ Normal(0, 1)
groups:      y ~ Normal(Intercept + tau * z[g], 1);     z ~ Normal(0, 1);  tau ~ HalfNormal(2)

In both, Intercept ~ Normal(0, 3), and its posterior with x or tau is a closed form summed on a
grid. Each framework samples the regression itself. All are handed the same exact draws of the
groups.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.special import softmax

import raobust as rb
from raobust.model.inputs import Input
from tests.stan.support import PROGRAMS, need_cmdstan, sample
from tests.worked.exact import angle, assert_within_error

pytestmark = pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")

GROUPS, EACH = 12, 2
RNG = np.random.default_rng(0)
G = np.repeat(np.arange(GROUPS), EACH)
X = RNG.normal(3, 1, len(G))
CENTRED = X - X.mean()
Y = 1 + 0.5 * CENTRED + RNG.normal(size=len(G))
GROUPED_Y = 1 + RNG.normal(size=GROUPS)[G] + RNG.normal(size=len(G))
CHAINS, DRAWS = 2, 2000
NUTS = {
    "draws": DRAWS,
    "tune": 400,
    "chains": CHAINS,
    "cores": 1,
    "random_seed": 0,
    "progressbar": False,
    "compute_convergence_checks": False,
}

INTERCEPT = np.linspace(-4, 6, 201)[:, None]
SLOPE = np.linspace(-2, 3, 251)
TAU = (np.arange(300) + 0.5) / 50


@cache
def exact_regression(intercept=(0, 3), slope=(0, 1), error=stats.norm, without=()):
    residuals = Y - INTERCEPT[..., None] - SLOPE[:, None] * CENTRED
    likelihood = error.logpdf(np.delete(residuals, without, axis=-1)).sum(axis=-1)
    priors = stats.norm.logpdf(INTERCEPT, *intercept) + stats.norm.logpdf(SLOPE, *slope)
    return softmax(likelihood + priors)


@cache
def exact_groups(scale=2, without=()):
    """Given the intercept and tau, the groups' means are independent normals."""
    means = np.delete(GROUPED_Y.reshape(GROUPS, EACH).mean(axis=1), without)
    spread = np.sqrt(TAU[:, None] ** 2 + 1 / EACH)
    likelihood = stats.norm.logpdf(means, INTERCEPT[..., None], spread).sum(axis=-1)
    priors = stats.norm.logpdf(INTERCEPT, 0, 3) + stats.halfnorm.logpdf(TAU, 0, scale)
    return softmax(likelihood + priors)


def from_grid(mass, columns, shape, rng):
    """Draws of the intercept and the other parameter, spread evenly within their cells."""
    cells = np.unravel_index(rng.choice(mass.size, shape, p=mass.ravel()), mass.shape)
    return [
        axis[cell] + (axis[1] - axis[0]) * rng.uniform(-0.5, 0.5, shape)
        for axis, cell in zip((INTERCEPT.ravel(), columns), cells, strict=True)
    ]


def draws_of_groups():
    rng = np.random.default_rng(0)
    intercept, tau = from_grid(exact_groups(), TAU, (CHAINS, DRAWS), rng)
    excess = GROUPED_Y.reshape(GROUPS, EACH).sum(axis=1) - EACH * intercept[..., None]
    precision = 1 + EACH * tau[..., None] ** 2
    z = rng.normal(tau[..., None] * excess / precision, precision**-0.5)
    return {"Intercept": intercept, "tau": tau, "z": z}


def with_pymc(grouped):
    pm = pytest.importorskip("pymc")
    with pm.Model() as model:
        intercept = pm.Normal("Intercept", 0, 3)
        if grouped:
            effect = pm.HalfNormal("tau", 2) * pm.Normal("z", shape=GROUPS)[G]
        else:
            effect = pm.Normal("x", 0, 1) * CENTRED
        pm.Normal("y", intercept + effect, 1, observed=GROUPED_Y if grouped else Y)
        return rb.load(draws_of_groups() if grouped else pm.sample(**NUTS), model=model)


def with_bambi(grouped):
    """Bambi is given the raw predictor, and centres it itself."""
    bmb = pytest.importorskip("bambi")
    normal = partial(bmb.Prior, "Normal", mu=0)
    term, scale = ("1|g", bmb.Prior("HalfNormal", sigma=2)) if grouped else ("x", 1)
    priors = {"Intercept": normal(sigma=3), term: normal(sigma=scale), "sigma": 1}
    data = pd.DataFrame({"x": X, "g": G, "y": GROUPED_Y if grouped else Y})
    model = bmb.Model(f"y ~ ({term})", data, priors=priors)
    if not grouped:
        return rb.load(model.fit(**NUTS), model=model)
    intercept, tau, z = draws_of_groups().values()
    stored = {
        "Intercept": (("chain", "draw"), intercept),
        "1|g_sigma": (("chain", "draw"), tau),
        "1|g": (("chain", "draw", "g__factor_dim"), tau[..., None] * z),
    }
    return rb.load(xr.DataTree.from_dict({"posterior": xr.Dataset(stored)}), model=model)


def with_numpyro(grouped):
    numpyro = pytest.importorskip("numpyro")
    import jax
    from numpyro import distributions as dist

    def model(y):
        intercept = numpyro.sample("Intercept", dist.Normal(0, 3))
        if grouped:
            z = numpyro.sample("z", dist.Normal().expand([GROUPS]))
            effect = numpyro.sample("tau", dist.HalfNormal(2)) * z[G]
        else:
            effect = numpyro.sample("x", dist.Normal(0, 1)) * CENTRED
        numpyro.sample("y", dist.Normal(intercept + effect, 1), obs=y)

    if grouped:
        return rb.load(draws_of_groups(), model=partial(model, GROUPED_Y))
    kernel = numpyro.infer.NUTS(model)
    mcmc = numpyro.infer.MCMC(
        kernel, num_warmup=400, num_samples=CHAINS * DRAWS, progress_bar=False
    )
    mcmc.run(jax.random.key(0), Y)
    return rb.load(mcmc)


def with_stan(grouped):
    need_cmdstan()
    if grouped:
        data = {"N": len(G), "J": GROUPS, "g": G + 1, "y": GROUPED_Y}
        return rb.load(draws_of_groups(), model=rb.StanProgram(PROGRAMS / "groups.stan", data))
    data = {"N": len(G), "centred": CENTRED, "y": Y}
    program = rb.StanProgram(PROGRAMS / "regression.stan", data)
    return rb.load(sample(program), model=program)


def with_callables(grouped):
    def log_likelihood(Intercept, tau, z):
        return stats.norm.logpdf(GROUPED_Y, Intercept[:, None] + tau[:, None] * z[:, G])

    def draw(mass, shape, seed):
        intercept, slope = from_grid(mass, SLOPE, shape, np.random.default_rng(seed))
        return {"Intercept": intercept, "x": slope}

    def sample(log_density, start, draws, seed):
        intercept, slope = np.broadcast_arrays(INTERCEPT, SLOPE)
        mass = softmax(log_density({"Intercept": intercept.ravel(), "x": slope.ravel()}))
        return draw(mass.reshape(slope.shape), (len(start["x"]), draws), seed)

    if grouped:
        priors = {"Intercept": "Normal(0, 3)", "tau": "HalfNormal(2)", "z": "Normal(0, 1)"}
        return rb.load(draws_of_groups(), model=rb.Model(priors, log_likelihood))
    model = rb.Model(
        priors={"Intercept": "Normal(0, 3)", "x": "Normal(0, 1)"},
        log_likelihood={"y": "Normal(Intercept + x * centred, 1)"},
        data={"y": Y, "centred": CENTRED},
        sample=sample,
    )
    return rb.load(draw(exact_regression(), (CHAINS, DRAWS), 0), model=model)


@pytest.fixture(
    scope="module", params=[with_pymc, with_bambi, with_numpyro, with_stan, with_callables]
)
def source(request):
    return request.param


@pytest.fixture(scope="module")
def regression(source):
    return source(grouped=False)


@pytest.fixture(scope="module")
def groups(source):
    """The fit, and its name for tau."""
    return source(grouped=True), "1|g_sigma" if source is with_bambi else "tau"


def assert_exact(rows, before, after, values, method):
    """`rows` are the joint distance's and then that of the parameter that takes `values`."""
    assert list(rows["status"]) == ["ok", "ok"]
    assert list(rows["method"]) == [method, method]
    joint, marginal = rows.itertuples()
    assert_within_error(joint.distance, angle(before, after), joint.mcse)
    before, after = before.sum(axis=0), after.sum(axis=0)
    assert_within_error(marginal.distance, angle(before, after), marginal.mcse)
    assert_within_error(marginal.mean, after @ values, marginal.mean_mcse)


def without(fit, positions):
    """Stan's labels start at 1, and the others' at 0."""
    return rb.drop(list(fit.outcomes["y"].case_labels[np.ravel(positions)]))


CHANGES = {
    "prior": (rb.swap("x", "Normal(0, 0.4)"), {"slope": (0, 0.4)}),
    "centred intercept": (rb.swap("Intercept", "Normal(0, 0.7)"), {"intercept": (0, 0.7)}),
    "likelihood": (rb.swap("y", "Normal(sigma=0.7)"), {"error": stats.norm(0, 0.7)}),
    "likelihood family": (rb.swap("y", "StudentT(nu=15)"), {"error": stats.t(15)}),
    "deletion": (None, {"without": 3}),
    "all three": (
        rb.swap("x", "Normal(0, 0.5)") + rb.swap("y", "Normal(sigma=0.8)"),
        {"slope": (0, 0.5), "error": stats.norm(0, 0.8), "without": 3},
    ),
}


@pytest.mark.parametrize(("change", "exact"), CHANGES.values(), ids=CHANGES)
def test_reweighting(regression, change, exact):
    if "without" in exact:
        dropped = without(regression, exact["without"])
        change = dropped if change is None else change + dropped
    rows = rb.sensitivity(regression, change, ["x"]).to_frame()
    assert rows["mcse"].max() < 0.025
    assert_exact(rows, exact_regression(), exact_regression(**exact), SLOPE, "reweight")


@pytest.mark.parametrize("seed", range(3))
def test_every_site_swapped_for_itself_changes_nothing(regression, groups, seed):
    rng = np.random.default_rng(seed)
    for fit in (regression, groups[0]):
        for name, site in fit.sites.items():
            if site.family is None:  # A likelihood given as a function has no name to swap for.
                continue
            one = f"{name}[{rng.choice(Input(fit, site).labels[0])}]" if site.shape else name
            same = f"{site.family}()"
            changes = [rb.swap(name, same), rb.swap(one, same)]
            changes.append(rb.contaminate(name, same, eps=[rng.uniform()], kind="linear"))
            rows = rb.sensitivity(fit, changes, [], refit=False).to_frame()
            assert len(rows) >= len(changes)
            assert rows["distance"].max() < 1e-5, name


def test_a_refit_where_reweighting_fails(regression):
    change = rb.swap("x", "Normal(-0.5, 0.3)") + without(regression, range(20))
    after = exact_regression(slope=(-0.5, 0.3), without=range(20))
    rows = rb.sensitivity(regression, change, ["x"]).to_frame()
    assert rows["mcse"].max() < 0.025
    assert_exact(rows, exact_regression(), after, SLOPE, "refit")


def test_the_prior_of_a_group_scale(groups):
    fit, tau = groups
    rows = rb.sensitivity(fit, rb.swap(tau, "HalfNormal(0.7)"), [tau]).to_frame()
    assert rows["mcse"].max() < 0.025
    assert_exact(rows, exact_groups(), exact_groups(scale=0.7), TAU, "reweight")


def test_deleted_groups_have_their_effects_integrated_out(groups):
    fit, tau = groups
    rows = rb.influence(fit, groups=G, var_names=[tau], refit=False).to_frame()
    assert sorted(set(rows["case"])) == list(range(GROUPS))
    assert rows["mcse"].median() < 0.01
    for group, some in rows.groupby("case"):
        assert_exact(some, exact_groups(), exact_groups(without=group), TAU, "integrated")
