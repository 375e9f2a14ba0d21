"""The mean of 50 normal observations: skew-normal contaminants globally, Student-t ones locally.

x ~ Normal(theta, 1);  theta ~ Normal(0, 1)

After Bharath and Kurtek's talk "Riemannian Framework for Assessing Bayes Robustness". Its data
were simulated and not given, so these are simulated afresh.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import raobust as rb

ALPHAS = np.linspace(-5, 5, 41)
FRACTIONS = [0.25, 0.5, 0.75]
NUS = np.arange(3, 101)
RIVAL = "Normal(0, sqrt(5))"
MEASURES = {
    "bayes_factor": "Bayes factor, first derivative",
    "mean": "posterior mean, first derivative",
    "squared_distance": "squared distance, second derivative",
}


def simulate():
    rng = np.random.default_rng(0)
    return rng.normal(rng.normal(), 1, 50)


def fit(x):
    """Exact draws, since the posterior is normal."""
    precision = len(x) + 1
    theta = np.random.default_rng(1).normal(x.sum() / precision, precision**-0.5, (4, 2500))
    return rb.load({"theta": theta}, priors={"theta": "Normal(0, 1)"})


def skew_normal_class(baseline, kind):
    """The posterior's distance and mean, by `alpha` and `eps`."""
    toward = [f"SkewNormal(alpha={alpha})" for alpha in ALPHAS]
    rows = rb.sensitivity(baseline, rb.contaminate("theta", toward, FRACTIONS, kind)).to_frame()
    return rows[rows["quantity"] == "theta"].assign(alpha=np.repeat(ALPHAS, len(FRACTIONS)))


def t_class(baseline):
    """The local measures, by `nu`."""
    contamination = rb.contaminate("theta", [f"StudentT(nu={nu})" for nu in NUS])
    rows = rb.local_sensitivity(baseline, contamination, against=RIVAL).to_frame()
    return rows.assign(nu=np.repeat(NUS, len(rows) // len(NUS)))


def draw_global(geometric, linear):
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for eps, colour in zip(FRACTIONS, ["#0072B2", "#009E73", "#D55E00"], strict=True):
        for rows, kind, style in ((geometric, "geometric", "-"), (linear, "linear", "--")):
            rows = rows[rows["eps"] == eps]
            left.plot(rows["alpha"], rows["distance"], style, c=colour, label=f"{kind}, ε = {eps}")
            if eps == 0.5:
                right.plot(rows["alpha"], rows["mean"], style, c=colour, label=kind)
    baseline_mean = geometric.loc[geometric["alpha"] == 0, "mean"].iloc[0]
    right.axhline(baseline_mean, c="#222222", ls=":", label="baseline")
    left.set(xlabel="skewness α", ylabel="distance between posteriors", ylim=(0, None))
    right.set(xlabel="skewness α", ylabel="posterior mean at ε = 0.5")
    for ax in (left, right):
        ax.legend(frameon=False, fontsize="small")
    return figure


def draw_local(rows):
    figure, axes = plt.subplots(1, 3, figsize=(10, 3), layout="constrained")
    for ax, (measure, title) in zip(axes, MEASURES.items(), strict=True):
        value, mcse = rows.loc[rows["measure"] == measure, ["value", "mcse"]].to_numpy().T
        ax.plot(NUS, value, c="#0072B2")
        ax.fill_between(NUS, value - 2 * mcse, value + 2 * mcse, alpha=0.3, lw=0)
        ax.set_xlabel("degrees of freedom ν")
        ax.set_title(title, fontsize="medium")
        ax.ticklabel_format(axis="y", scilimits=(-3, 3))
    return figure


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(), help="folder for the figures")
    out = parser.parse_args(argv).out
    baseline = fit(simulate())
    geometric, linear = (skew_normal_class(baseline, kind) for kind in ("geometric", "linear"))
    local = t_class(baseline)
    for kind, rows in (("geometric", geometric), ("linear", linear)):
        ends = rows.query("eps == 0.5 and abs(alpha) == 5")[["alpha", "distance", "mcse", "mean"]]
        print(f"{kind}, eps = 0.5", ends.round(4).to_string(index=False), sep="\n")
    print(local.query("nu == 3")[["nu", "measure", "value", "mcse"]].to_string(index=False))
    out.mkdir(parents=True, exist_ok=True)
    draw_global(geometric, linear).savefig(out / "normal_mean_global.png", dpi=100)
    draw_local(local).savefig(out / "normal_mean_local.png", dpi=100)
    return geometric, linear, local


if __name__ == "__main__":
    main()
