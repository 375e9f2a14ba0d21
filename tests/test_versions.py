"""A short real run of each dependency. CI repeats it with the lowest versions that we claim."""

import re
import tomllib
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import raobust as rb
from raobust import errors
from raobust.cli.main import main
from raobust.io.formula.fit import FormulaFit
from tests.stan.support import need_cmdstan

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
Y = np.array([-1.2, -0.4, 0.1, 0.3, 0.9, 1.5])


def exact(mu, sigma):
    """The posterior mean and sd of a normal mean, when the observations' sd is 1."""
    precision = len(Y) + sigma**-2
    return (Y.sum() + mu / sigma**2) / precision, precision**-0.5


def tree():
    mu = xr.DataArray(
        np.random.default_rng(0).normal(*exact(0, 5), (2, 500)), dims=("chain", "draw")
    )
    terms = -0.5 * (mu - xr.DataArray(Y, coords={"case": list("ABCDEF")})) ** 2
    groups = {"posterior": xr.Dataset({"mu": mu}), "log_likelihood": xr.Dataset({"y": terms})}
    return xr.DataTree.from_dict(groups)


def check_refit(fit, name):
    """The new prior is too far away for reweighting."""
    (before, sd), (after, _) = exact(0, 5), exact(4, 0.5)
    audit = rb.audit(fit, alternatives=[f"{name} ~ Normal(4, 0.5)"], max_refits=1)
    row = (
        audit.to_frame().query("quantity == @name and perturbation.str.contains('4, 0.5')").iloc[0]
    )
    assert row.method == "refit"
    assert row["shift"] == pytest.approx((after - before) / sd, rel=0.15)


@pytest.mark.slow
def test_pymc():
    pm = pytest.importorskip("pymc")
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 5), 1, observed=Y)
        draws = pm.sample(500, tune=200, chains=2, cores=1, random_seed=0, progressbar=False)
    check_refit(rb.load(draws, model=model), "mu")


@pytest.mark.slow
def test_bambi():
    bmb = pytest.importorskip("bambi")
    priors = {"Intercept": bmb.Prior("Normal", mu=0, sigma=5), "sigma": 1}
    model = bmb.Model("y ~ 1", pd.DataFrame({"y": Y}), priors=priors)
    draws = model.fit(500, tune=200, chains=2, cores=1, random_seed=0, progressbar=False)
    check_refit(rb.load(draws, model=model), "Intercept")


@pytest.mark.slow
def test_numpyro():
    numpyro = pytest.importorskip("numpyro")
    import jax
    from numpyro.distributions import Normal

    def model():
        numpyro.sample("y", Normal(numpyro.sample("mu", Normal(0, 5)), 1), obs=Y)

    kernel = numpyro.infer.NUTS(model)
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=200, num_samples=1000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    check_refit(rb.load(mcmc), "mu")


@pytest.mark.slow
def test_stan(tmp_path, monkeypatch):
    pytest.importorskip("cmdstanpy")
    need_cmdstan()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (path := tmp_path / "mean.stan").write_text(
        "data { vector[6] y; } parameters { real mu; } "
        "model { mu ~ normal(0, 5); y ~ normal(mu, 1); }"
    )
    draws = {"mu": tree()["posterior"]["mu"].values}
    check_refit(rb.load(draws, model=rb.StanProgram(path, data={"y": Y})), "mu")


@pytest.mark.parametrize("suffix", ["nc", "zarr", "dask", "csv", "parquet", "xlsx"])
def test_files(tmp_path, suffix):
    needs = {"zarr": "zarr", "dask": "dask", "parquet": "pyarrow", "xlsx": "openpyxl"}
    pytest.importorskip(needs.get(suffix, "h5netcdf"))
    source, fit = tmp_path / f"fit.{suffix}", tree()
    terms = fit["log_likelihood"]["y"].values.reshape(-1, len(Y))
    table = pd.DataFrame(terms).add_prefix("log_lik[").add_suffix("]")
    table["mu"] = fit["posterior"]["mu"].values.ravel()
    if suffix == "nc":
        source.write_bytes(FormulaFit(fit, None, ["As --save-fit does."]).to_netcdf_bytes())
    elif suffix == "zarr":
        fit.to_zarr(source, consolidated=False)
    elif suffix == "dask":
        source = fit.chunk({"case": 2})
    else:
        getattr(table, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(source)
    read, held = (rb.influence(rb.load(each)).to_frame().distance for each in (source, tree()))
    np.testing.assert_allclose(read, held, atol=1e-6)


@pytest.mark.slow
def test_the_command_writes_a_report(tmp_path):
    tree().to_netcdf(path := tmp_path / "fit.nc", engine="h5netcdf")
    page, saved = tmp_path / "audit.html", tmp_path / "audit.json"
    words = ["--prior", "mu ~ Normal(0, 5)", "--claim", "P(mu > -1) > 0.9", "--out", page]
    assert main(list(map(str, ["audit", path, *words, "--save", saved]))) == 0
    assert "image/svg+xml" in page.read_text()
    assert rb.read_audit(saved).claims.value[0] > 0.99


def test_the_oldest_versions_are_those_of_the_package():
    listed = " ".join(x for extra in PROJECT["optional-dependencies"].values() for x in extra)
    bounds = dict(re.findall(r"([\w-]+)(?:\[[\w,]+\])?>=([0-9.]+)", listed))
    assert {name: bounds[name] for name in errors.OLDEST} == errors.OLDEST


def test_an_older_framework_gets_a_message(monkeypatch):
    pm = pytest.importorskip("pymc")
    installed = metadata.version
    monkeypatch.setattr(metadata, "version", lambda x: "5.25.1" if x == "pymc" else installed(x))
    with pytest.raises(rb.RaobustError, match=r"needs pymc 6.* or later, but 5\.25\.1 is"):
        rb.load(tree(), model=pm.Model())
