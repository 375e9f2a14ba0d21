"""Five other priors for the spread between children, in the bacteria mixed model.

Sets the marginal distances from one baseline fit beside the exact ones and those of Bharath and
Kurtek's talk "Riemannian Framework for Assessing Bayes Robustness". Needs the numpyro extra.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import raobust as rb
from raobust.examples import bacteria

EFFECTS = ["intercept", "drug", "drug+", "week"]
ON_SIGMA = ["HalfNormal(10)", "HalfCauchy(100)", "Uniform(0, 100)"]
ON_TAU = ["Gamma(1, rate=2)", "Gamma(9, rate=0.5)"]
PRIORS = [f"sigma ~ {prior}" for prior in ON_SIGMA] + [f"tau ~ {prior}" for prior in ON_TAU]

# For comparison only: a row for each prior, a column for each effect.
PUBLISHED = [
    [0.1054, 0.0716, 0.0666, 0.0524],
    [0.0864, 0.0499, 0.0580, 0.0572],
    [0.0982, 0.0590, 0.0683, 0.0630],
    [0.0740, 0.0435, 0.0445, 0.0311],
    [0.6716, 0.3835, 0.3432, 0.3670],
]
EXACT = [
    [0.099, 0.055, 0.052, 0.054],
    [0.101, 0.056, 0.054, 0.055],
    [0.101, 0.056, 0.054, 0.055],
    [0.062, 0.026, 0.023, 0.028],
    [0.670, 0.382, 0.346, 0.356],
]


def table(fit):
    swaps = [rb.swap("tau", ON_SIGMA, on="tau**-0.5"), rb.swap("tau", ON_TAU)]
    rows = rb.sensitivity(fit, swaps, var_names=EFFECTS).to_frame()
    return rows[rows["quantity"] != "(joint)"].assign(
        prior=np.repeat(PRIORS, len(EFFECTS)), published=np.ravel(PUBLISHED), exact=np.ravel(EXACT)
    )


def draw(rows):
    figure, axes = plt.subplots(1, len(PRIORS), figsize=(10, 3), sharey=True, layout="constrained")
    at = np.arange(len(EFFECTS))
    for ax, (prior, some) in zip(axes, rows.groupby("prior", sort=False), strict=True):
        ax.plot(some["exact"], at, "|", c="#222222", ms=22, label="exact")
        ax.plot(some["published"], at + 0.13, "x", c="#D55E00", label="published")
        errors = 2 * some["mcse"]
        ax.errorbar(some["distance"], at - 0.13, xerr=errors, fmt="o", ms=4, label="raobust")
        ax.set_xlim(0, max(0.12, 1.1 * some["distance"].max()))
        ax.set_xlabel("distance")
        ax.set_title(prior.replace(" ~ ", " ~\n"), fontsize="medium")
    axes[0].set(yticks=at, yticklabels=EFFECTS, ylim=(len(at) - 0.5, -0.5))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(), help="folder for the figure")
    out = parser.parse_args(argv).out
    fit = bacteria.fit()
    rows = table(fit)
    shown = ["prior", "quantity", "distance", "mcse", "exact", "published", "status", "method"]
    print(rows[shown].round(4).to_string(index=False))
    out.mkdir(parents=True, exist_ok=True)
    draw(rows).savefig(out / "bacteria_table.png", dpi=100)
    return fit, rows


if __name__ == "__main__":
    main()
