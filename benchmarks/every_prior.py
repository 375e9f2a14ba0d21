"""`rb.any_prior`, `rb.bayes_factor` and claims on factors over repeated runs, against quadrature.

Run from the project's root: python -m benchmarks.every_prior
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd

import raobust as rb
from raobust.examples import eight_schools
from tests.conjugate import stored_schools
from tests.profiles import CONFIDENT, Schools, TTest

CLAIMS = ((Schools(), 0.8), (Schools(), 0.85), (Schools(), 0.88), (CONFIDENT, 0.975))
T_VALUES, SCALES = (1.0, 3.0, 5.2), (0.707, 0.2, 1.0, 1.414)


def any_prior(runs: int, model: bool) -> pd.DataFrame:
    """Each figure's error: relative for crossings and odds factors, and absolute for radii."""
    rows = []
    for schools, level in CLAIMS:
        crossing, odds, radius = schools.exact(level)
        for seed in range(runs):
            found = rb.any_prior(schools.fit(seed, model), f"P(mu > 0) > {level}", "x", seed=seed)
            (row,) = found.to_frame().itertuples()
            at, mcse = found.crossings.iloc[0] if len(found.crossings) else (np.nan, 0.0)
            end = max((high for _, high in found.holds_on), default=0)
            about = {"case": f"P > {level}", "ok": row.status == "ok"}
            past = {"past": end > crossing + 2 * mcse}
            log_mcse = row.odds_factor_mcse / row.odds_factor
            rows += [
                {
                    **about,
                    "figure": "crossing",
                    "error": at / crossing - 1,
                    "mcse": mcse / crossing,
                    **past,
                },
                {
                    **about,
                    "figure": "odds",
                    "error": np.log(row.odds_factor / odds),
                    "mcse": log_mcse,
                },
                {
                    **about,
                    "figure": "radius",
                    "error": row.radius - radius,
                    "mcse": row.radius_mcse,
                },
            ]
    return pd.DataFrame(rows)


def bayes_factors(runs: int, model: bool) -> pd.DataFrame:
    """The error of the logarithm, for the default t test at four scales."""
    rows = []
    for test in map(TTest, T_VALUES):
        exact = np.array([test.exact(scale) for scale in SCALES])
        priors = [f"Cauchy(0, {scale})" for scale in SCALES[1:]]
        for seed in range(runs):
            found = rb.bayes_factor(
                test.fit(seed, model), "delta = 0", priors, seed=seed
            ).to_frame()
            error = np.log(found["bf10"] / exact)
            columns = {"ok": found["status"] == "ok", "error": error, "mcse": found["log_mcse"]}
            past = (found["bound"] == "lower") & (error > 0)
            rows.append(
                pd.DataFrame(
                    {"case": f"BF10 = {exact[0]:.3g}", "figure": "log", **columns, "past": past}
                )
            )
    return pd.concat(rows, ignore_index=True)


def schools_factors(runs: int, model: bool) -> pd.DataFrame:
    """A claim's value under deletions and other priors, in the whole model with its own refits."""
    schools, rows = Schools(), []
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
            rows.append(pd.DataFrame({"case": f"{null} = 0", "figure": "claim", **columns}))
    return pd.concat(rows, ignore_index=True)


def table(rows: pd.DataFrame) -> pd.DataFrame:
    """Errors and coverage count `ok` figures only. `past` is a false promise, bound or standing."""
    size = rows["error"].abs().where(rows["ok"])
    rows = rows.assign(size=size, covered=(size <= 2 * rows["mcse"]).where(rows["ok"]))
    return (
        rows.astype({"covered": float, "past": float})
        .groupby(["figure", "case"])
        .agg(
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
        parts = (
            any_prior(runs, model),
            bayes_factors(runs, model),
            schools_factors(runs // 4, model),
        )
        print(table(pd.concat(parts, ignore_index=True)).round(3), flush=True)
