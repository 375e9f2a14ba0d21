"""The directions of 76 turtles: other concentrations globally, wrapped Laplace priors locally.

direction ~ VonMises(theta, 1.14);  theta ~ VonMises(0, 0.01)

After Bharath and Kurtek's talk "Riemannian Framework for Assessing Bayes Robustness". Needs the
pymc extra.
"""

import argparse
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import raobust as rb
from raobust.examples.datasets import dataset

KAPPA = 1.14
LOWER = np.array([0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.8])
HIGHER = np.array([KAPPA, 1.5, 2, 3, 5, 7.5, 10])
CONCENTRATIONS = [0.2, 0.5, 1, 2, 3, 5, 7, 10]
SKEWS = [0.2, 0.5, 1, 2, 5]
MEASURES = {
    "mean": "mean direction, first derivative",
    "squared_distance": "squared distance, second derivative",
}


def directions():
    return np.radians(dataset("turtles")["direction_deg"].to_numpy())


def fit():
    # On an interval, the sampler cannot run round and round a posterior that is nearly flat.
    one_turn = pm.distributions.transforms.Interval(-np.pi, np.pi)
    with pm.Model() as model:
        theta = pm.VonMises("theta", 0, 0.01, default_transform=one_turn)
        pm.VonMises("direction", theta, KAPPA, observed=np.angle(np.exp(1j * directions())))
        tree = pm.sample(2500, tune=500, chains=4, cores=1, random_seed=0, progressbar=False)
    return rb.load(tree, model=model)


def kappa_sweep(baseline):
    """The distance that the posterior moves, by the likelihood's `kappa`."""
    paths = [
        rb.vary("direction", "kappa", to=end, eps=(kappas - KAPPA) / (end - KAPPA))
        for kappas, end in ((LOWER, LOWER[0]), (HIGHER, HIGHER[-1]))
    ]
    rows = rb.sensitivity(baseline, paths, var_names=[]).to_frame()
    return rows.assign(kappa=np.r_[LOWER, HIGHER])


def wrapped_laplace_class(baseline):
    """The local measures, by `concentration` and `skew`."""
    grid = list(product(CONCENTRATIONS, SKEWS))
    toward = [f"WrappedLaplace({concentration}, {skew})" for concentration, skew in grid]
    rows = rb.local_sensitivity(baseline, rb.contaminate("theta", toward)).to_frame()
    rows[["concentration", "skew"]] = np.repeat(grid, len(rows) // len(grid), axis=0)
    return rows


def draw_global(sweep):
    figure = plt.figure(figsize=(9, 3.4), layout="constrained")
    rose = figure.add_subplot(1, 3, 1, polar=True, theta_offset=np.pi / 2, theta_direction=-1)
    rose.hist(directions(), bins=18, range=(0, 2 * np.pi), color="#0072B2", ec="white")
    rose.set(yticks=[5, 10, 15], rlabel_position=290)
    ax = figure.add_subplot(1, 3, (2, 3), xscale="log")
    ax.plot(sweep["kappa"], sweep["distance"], c="#999999")
    for method, marker in (("reweight", "o"), ("refit", "s")):
        rows = sweep[sweep["method"] == method]
        ax.errorbar(rows["kappa"], rows["distance"], 2 * rows["mcse"], fmt=marker, label=method)
    ax.set(xlabel="concentration κ of the likelihood", ylabel="distance between posteriors")
    ax.legend(frameon=False)
    return figure


def draw_local(local):
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for ax, (measure, title) in zip(axes, MEASURES.items(), strict=True):
        by_skew = local[local["measure"] == measure].groupby("skew")
        for (skew, rows), marker in zip(by_skew, "os^vD", strict=True):
            (line,) = ax.plot("concentration", "value", f"-{marker}", data=rows)
            line.set_label(f"η = {skew:g}")
            doubtful = rows[rows["status"] != "ok"]
            ax.plot(doubtful["concentration"], doubtful["value"], marker, c=line.get_c(), mfc="w")
        ax.set_xlabel("concentration λ of the contaminant")
        ax.set_title(title, fontsize="medium")
    axes[1].legend(title="hollow: not ok", frameon=False, fontsize="small", title_fontsize="small")
    return figure


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(), help="folder for the figures")
    out = parser.parse_args(argv).out
    baseline = fit()
    sweep, local = kappa_sweep(baseline), wrapped_laplace_class(baseline)
    print(sweep[["kappa", "distance", "mcse", "status", "method"]].round(4).to_string(index=False))
    steepest = local.loc[local["value"].abs().groupby(local["measure"]).idxmax()]
    print(steepest[["perturbation", "measure", "value", "mcse", "status"]].to_string(index=False))
    print(local["status"].value_counts().to_string())
    out.mkdir(parents=True, exist_ok=True)
    draw_global(sweep).savefig(out / "turtles_global.png", dpi=100)
    draw_local(local).savefig(out / "turtles_local.png", dpi=100)
    return sweep, local


if __name__ == "__main__":
    main()
