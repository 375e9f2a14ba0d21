"""ArviZ's power-scaling diagnostic and raobust, on the same draws of the eight-schools model."""

import argparse
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import psense_summary
from scipy import stats

import raobust as rb
from raobust.examples import eight_schools

SCALES = {"tau": lambda tau: tau, "log(tau)": np.log, "tau**2": np.square}
PARAMETERS = ["mu", "tau"]
ALPHA = 1.01
CLAIM = "P(mu > 0) > 0.8"
UPPER = 10
OTHER_UPPERS = [5, 20]
# One estimate of a normal mean: the sd of its prior around 0, the estimate, and its error.
KNOWN = {
    "weak prior, agrees": (3.0, 1.0, 0.3),
    "both inform, agree": (1.0, 0.5, 0.7),
    "conflict": (1.0, 4.0, 0.5),
    "conflict, strong prior": (0.5, 5.0, 1.0),
    "strong prior, agrees": (0.3, 0.2, 1.0),
}


def top_level_log_prior(tree):
    """Without theta's term: in a hierarchical model only the top-level priors are scaled."""
    mu, tau = (tree["posterior"][name].to_numpy() for name in PARAMETERS)
    return stats.norm.logpdf(mu, 0, 5) + stats.halfcauchy.logpdf(tau, 0, 5)


def power_scaling(tree, log_prior):
    """`psense_summary` for mu, and for tau on each scale, with this log prior at the draws."""
    mu, tau = (tree["posterior"][name] for name in PARAMETERS)
    groups = {
        "posterior": xr.Dataset({"mu": mu} | {name: f(tau) for name, f in SCALES.items()}),
        "log_prior": xr.Dataset({"top_level": (tau.dims, log_prior)}, tau.coords),
        "log_likelihood": tree["log_likelihood"].to_dataset(),
    }
    return psense_summary(xr.DataTree.from_dict(groups))


def side_by_side(tree, fit):
    """Both tools raise the priors, then the likelihood, to a power; per unit of log2(alpha)."""
    table = power_scaling(tree, top_level_log_prior(tree))
    for part in ("prior", "likelihood"):
        rows = rb.sensitivity(fit, rb.power(part, ALPHA), ["mu", *SCALES]).to_frame()
        table[f"raobust {part}"] = rows.set_index("quantity")["distance"] / np.log2(ALPHA)
    return table.loc[["mu", *SCALES]]


def written_on_each_scale(tree):
    """The answer for tau, with the same prior written for tau, its logarithm and its square."""
    tau, base = tree["posterior"]["tau"].to_numpy(), top_level_log_prior(tree)
    jacobians = {"tau": 0, "log(tau)": np.log(tau), "tau**2": -np.log(2 * tau)}
    rows = {name: power_scaling(tree, base + term).loc["tau"] for name, term in jacobians.items()}
    return pd.DataFrame(rows).T


def uniform_draws():
    """Exact draws under tau ~ Uniform(0, UPPER), by rejection from the baseline's."""
    tree = eight_schools.exact_draws(20_000)
    tau = tree["posterior"]["tau"].to_numpy()
    chance = (tau < UPPER) * stats.halfcauchy.pdf(UPPER, 0, 5) / stats.halfcauchy.pdf(tau, 0, 5)
    accepted = np.random.default_rng(0).random(tau.shape) < chance
    kept = xr.DataArray([np.flatnonzero(each)[:1000] for each in accepted], dims=("chain", "draw"))
    return tree.map_over_datasets(
        lambda group: group.drop_vars("draw").isel(draw=kept) if "draw" in group.dims else group
    )


def under_a_uniform_prior():
    """Power-scaling's answer for tau, and the distances when the upper bound moves."""
    tree = uniform_draws()
    log_prior = stats.norm.logpdf(tree["posterior"]["mu"], 0, 5) - np.log(UPPER)
    priors = {**eight_schools.PRIORS, "tau": f"Uniform(0, {UPPER})"}
    fit = rb.load(tree, model=replace(eight_schools.model(), priors=priors))
    swaps = rb.swap("tau", [f"Uniform(0, {upper})" for upper in OTHER_UPPERS])
    rows = rb.sensitivity(fit, swaps, var_names=["tau"]).to_frame()
    return power_scaling(tree, log_prior).loc[["tau"]], rows[rows["quantity"] == "tau"]


def both_diagnoses(scale, estimate, error, exponentiated):
    """From exact draws of a normal mean `x`, or of `exp(x)` under the matching log-normal prior."""
    variance = 1 / (scale**-2 + error**-2)
    x = np.random.default_rng(0).normal(variance * estimate / error**2, variance**0.5, (4, 1000))
    prior = f"{'Log' * exponentiated}Normal(0, {scale})"
    draws = np.exp(x) if exponentiated else x
    groups = {
        "posterior": draws,
        "log_prior": rb.distribution(prior).logpdf(draws),
        "log_likelihood": stats.norm.logpdf(estimate, x, error),
    }
    tree = xr.DataTree.from_dict(
        {name: xr.Dataset({"x": (("chain", "draw"), each)}) for name, each in groups.items()}
    )
    ours = rb.audit(rb.load({"x": draws}, priors={"x": prior}), defaults="priors").priors.iloc[0]
    theirs = psense_summary(tree).loc["x", "diagnosis"]
    return {"ArviZ": theirs, **ours[["diagnosis", "conflict_z", "contraction"]]}


def known_diagnoses():
    """Beside Box's z and the prior's share of the information, which have closed forms."""
    rows = {
        (case, written): {
            "true z": estimate / np.hypot(scale, error),
            "prior's share": error**2 / (scale**2 + error**2),
            **both_diagnoses(scale, estimate, error, written != "x"),
        }
        for case, (scale, estimate, error) in KNOWN.items()
        for written in ("x", "exp(x)")
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def draw(reported):
    reported = reported.loc[list(SCALES)]
    figure, axes = plt.subplots(1, 2, figsize=(9, 2.2), sharey=True, layout="constrained")
    titles = {"prior": "psense_summary", "raobust prior": "raobust"}
    for ax, (column, title) in zip(axes, titles.items(), strict=True):
        ax.bar_label(ax.barh(reported.index, reported[column], color="#0072B2"), fmt=" %.3f")
        ax.set_title(title, fontsize="medium")
        ax.set_xlim(0, 0.4)
    axes[0].invert_yaxis()
    axes[0].set_xlabel("slope of the cumulative Jensen–Shannon distance")
    axes[1].set_xlabel("slope of the Fisher–Rao distance")
    return figure


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(), help="folder for the figure")
    out = parser.parse_args(argv).out
    tree = eight_schools.exact_draws()
    fit = rb.load(tree, model=eight_schools.model())
    reported, written = side_by_side(tree, fit), written_on_each_scale(tree)
    tipping = rb.tipping_point(fit, CLAIM, rb.contaminate("mu", "Normal(0, 2)")).to_frame()
    (theirs, ours), known = under_a_uniform_prior(), known_diagnoses()
    shown = ours[["perturbation", "distance", "mcse", "mean", "status", "method"]]
    tables = {
        "The same power, read by both tools": reported,
        "psense_summary for tau, by the scale that its prior is written on": written,
        f"psense_summary under tau ~ Uniform(0, {UPPER})": theirs,
        "raobust, when that upper bound moves": shown,
        "raobust, on a conclusion": tipping[["claim", "perturbation", "eps", "mcse", "status"]],
        "Both tools' diagnoses, where the truth is known": known,
        "raobust's diagnoses of the eight schools": rb.audit(fit, defaults="priors").priors,
    }
    for title, table in tables.items():
        print(title, table.round(3).to_string(), sep="\n", end="\n\n")
    out.mkdir(parents=True, exist_ok=True)
    draw(reported).savefig(out / "power_scaling.png", dpi=100)
    return reported, written, tipping, known, theirs, ours


if __name__ == "__main__":
    main()
