"""`rb.any_prior`, `rb.bayes_factor` and claims on factors over repeated runs, against quadrature.

Run from the project's root: python -m benchmarks.every_prior
"""

import argparse
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import raobust as rb
from raobust.examples import eight_schools
from tests.conjugate import stored_schools
from tests.profiles import CONFIDENT, Schools, TTest
from tests.reference import REFERENCE

LEVELS = (0.8, 0.85, 0.88)
CASES = {
    **{f"P > {level}": (Schools(), level) for level in LEVELS},
    "P > 0.8, as log tau": (Schools("log"), 0.8),
    "P > 0.8, as tau²": (Schools("square"), 0.8),
    "P = 0.999 > 0.975": (CONFIDENT, 0.975),
}
TO_TAU = {"tau": np.asarray, "log": np.exp, "square": np.sqrt}
T_VALUES, SCALES = (1.0, 3.0, 5.1), (0.707, 0.2, 1.0, 1.414)


def answer_errors(case: str, found: Any, exact: tuple[float, ...], scale: str) -> pd.DataFrame:
    """Relative for the crossing, of the logarithm for the odds factor, absolute for the radius."""
    (crossing, odds, radius), to_tau = exact, TO_TAU[scale]
    (row,) = found.to_frame().itertuples()
    at, mcse = found.crossings.iloc[0] if len(found.crossings) else (np.nan, 0.0)
    error = np.nan_to_num(to_tau(at + mcse) - to_tau(at))
    end = max((to_tau(high) for _, high in found.holds_on), default=0)
    figures = {
        "crossing": (to_tau(at) / crossing - 1, error / crossing, end > crossing + 2 * error),
        "odds": (
            np.log(row.odds_factor / odds),
            row.odds_factor_mcse / row.odds_factor,
            row.lower_bound and row.odds_factor > odds,
        ),
        "radius": (row.radius - radius, row.radius_mcse, np.nan),
    }
    rows = [(case, row.status == "ok", name, *each) for name, each in figures.items()]
    return pd.DataFrame(rows, columns=["case", "ok", "figure", "error", "mcse", "past"])


def factor_errors(case: str, found: Any, exact: list[float]) -> pd.DataFrame:
    """Of the logarithm."""
    rows = found.to_frame()
    error = np.log(rows["bf10"] / exact)
    columns = {"ok": rows["status"] == "ok", "error": error, "mcse": rows["log_mcse"]}
    past = (rows["bound"] == "lower") & (error > 0)
    return pd.DataFrame({"case": case, "figure": "factor", **columns, "past": past})


def any_prior(runs: int, model: bool) -> Iterator[pd.DataFrame]:
    """Eight schools with the effects integrated out, and an exact sampler."""
    for case, (schools, level) in CASES.items():
        exact = schools.exact(level)
        for seed in range(runs):
            found = rb.any_prior(schools.fit(seed, model), f"P(mu > 0) > {level}", "x", seed=seed)
            yield answer_errors(case, found, exact, schools.scale)


def non_centred() -> None:
    y, se = Schools().data
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
    z = numpyro.sample("z", dist.Normal().expand([len(y)]))
    numpyro.sample("y", dist.Normal(mu + tau * z, se), obs=y)


def whole_model(runs: int, model: bool) -> Iterator[pd.DataFrame]:
    """The reference figures, from NumPyro's own draws and the refit engine."""
    factors = REFERENCE["eight_schools"]["BF10 against mu = 0"]
    for seed in range(runs):
        fit = eight_schools_in_numpyro(seed) if model else stored_schools(seed=seed)
        for level in LEVELS:
            found = rb.any_prior(fit, f"P(mu > 0) > {level}", "tau", seed=seed)
            yield answer_errors("whole model", found, Schools().exact(level), "tau")
        found = rb.bayes_factor(fit, "mu = 0", list(factors), seed=seed)
        yield factor_errors("whole model", found, [factors["Normal(0, 5)"], *factors.values()])[1:]


def eight_schools_in_numpyro(seed: int) -> Any:
    kernel = numpyro.infer.NUTS(non_centred, target_accept_prob=0.99)
    lengths = {"num_warmup": 500, "num_samples": 1000, "num_chains": 4}
    mcmc = numpyro.infer.MCMC(kernel, **lengths, chain_method="vectorized", progress_bar=False)
    mcmc.run(jax.random.key(seed))
    return rb.load(mcmc)


def t_test(runs: int, model: bool) -> Iterator[pd.DataFrame]:
    """The default Bayesian t test at four scales."""
    priors = [f"Cauchy(0, {scale})" for scale in SCALES[1:]]
    for test in map(TTest, T_VALUES):
        exact = [test.exact(scale) for scale in SCALES]
        for seed in range(runs):
            found = rb.bayes_factor(test.fit(seed, model), "delta = 0", priors, seed=seed)
            yield factor_errors(f"t test, BF10 = {exact[0]:.4g}", found, exact)


def schools_factors(runs: int, model: bool) -> Iterator[pd.DataFrame]:
    """A claim's value under deletions and other priors, in the whole model with its own refits."""
    schools = Schools()
    names = eight_schools.exact_draws(100, 0)["log_likelihood"]["school"].to_numpy()
    changes: dict[str, dict[str, Any]] = {
        "mu ~ Normal(0, 20)": {"sigma": 20.0},
        "mu ~ Normal(0, 2)": {"sigma": 2.0},
        "tau ~ HalfNormal(2)": {"tau_prior": "HalfNormal(2)"},
        "tau ~ HalfCauchy(25)": {"tau_prior": "HalfCauchy(25)"},
    }
    asked = list(changes)
    changes |= {f"without y[{name}]": {"without": i} for i, name in enumerate(names)}
    for null in ("mu", "tau"):
        exact = [schools.factor(null=null, **each) for each in changes.values()]
        for seed in range(runs):
            fit = eight_schools.fit(seed=seed) if model else stored_schools(seed=seed)
            claim = f"BF10({null} = 0) > {np.median(exact):.3f}"
            audit = rb.audit(fit, [], claim, asked, defaults="observations", seed=seed)
            found = audit.claim_values.set_index("label").loc[list(changes)]
            wrong = np.where(exact > found["bound"], "fails", "holds") == found["standing"]
            columns = {"ok": found["status"] == "ok", "error": np.log(found["value"] / exact)}
            columns |= {"mcse": found["mcse"] / found["value"], "past": wrong}
            yield pd.DataFrame({"case": f"{null} = 0", "figure": "claim", **columns})


def table(rows: pd.DataFrame) -> pd.DataFrame:
    """Errors and coverage count `ok` figures only. `past` is a false promise, bound or standing."""
    size = rows["error"].abs().where(rows["ok"])
    rows = rows.assign(size=size, covered=(size <= 2 * rows["mcse"]).where(rows["ok"]))
    return (
        rows.astype({"covered": float, "past": float})
        .groupby(["figure", "case"])
        .agg(
            count=("ok", "size"),
            ok=("ok", "mean"),
            median=("size", "median"),
            worst=("size", "max"),
            covered=("covered", "mean"),
            past=("past", "mean"),
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    runs = parser.parse_args().runs
    for model in (False, True):
        print("With the model" if model else "From stored draws")
        parts = [*any_prior(runs, model), *t_test(runs, model), *whole_model(runs // 4, model)]
        rows = pd.concat([*parts, *schools_factors(runs // 8, model)], ignore_index=True)
        for each in (rows, rows.assign(case="all")):
            print(table(each).round(3).to_string(), flush=True)
