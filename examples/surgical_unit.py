"""The influence of each patient on a regression of log survival time.

log(y) ~ Normal(X beta, sigma);  beta ~ Normal(0, variance 1000)

X is an intercept and the other columns, standardised, and sigma is fixed at the residual standard
error. After Bharath and Kurtek's talk "Riemannian Framework for Assessing Bayes Robustness".
"""

import argparse
from functools import partial
from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

import raobust as rb

PRIOR_VARIANCE = 1000
DRAWS = 20_000
WARM_UP = 200


def independence_sampler(mean, cov, log_density, start, draws, seed):
    """Metropolis for the refits, with proposals from a widened copy of the baseline posterior."""
    rng, chains = np.random.default_rng(seed), len(start["beta"])
    proposal = stats.multivariate_t(mean, 1.3 * cov, df=10)
    points = proposal.rvs(chains * (WARM_UP + draws), rng)
    heights = log_density({"beta": points}) - proposal.logpdf(points)
    visited = np.arange(len(points)).reshape(-1, chains)
    for before, now in pairwise(visited):
        rejected = heights[now] - heights[before] < -rng.exponential(size=chains)
        now[rejected] = before[rejected]
    return {"beta": points[visited[WARM_UP:].T]}


def fit(table):
    """Exact draws, since the posterior is normal. Patients count from 1."""
    predictors = table.drop(columns="y")
    design = (predictors - predictors.mean()) / predictors.std()
    design.insert(0, "intercept", 1.0)
    x, log_y = design.to_numpy(), np.log(table["y"].to_numpy())
    cases, terms = x.shape
    variance = np.linalg.lstsq(x, log_y)[1].item() / (cases - terms)
    cov = np.linalg.inv(x.T @ x / variance + np.eye(terms) / PRIOR_VARIANCE)
    mean = cov @ x.T @ log_y / variance
    beta = np.random.default_rng(0).multivariate_normal(mean, cov, (4, DRAWS // 4))

    groups = {
        "posterior": xr.Dataset(
            {"beta": (("chain", "draw", "term"), beta)}, {"term": list(design)}
        ),
        "observed_data": xr.Dataset({"y": ("patient", log_y)}, {"patient": np.arange(cases) + 1}),
    }
    model = rb.Model(
        priors={"beta": f"Normal(0, sqrt({PRIOR_VARIANCE}))"},
        log_likelihood=lambda beta: -((log_y - beta @ x.T) ** 2) / (2 * variance),
        sample=partial(independence_sampler, mean, cov),
    )
    return rb.load(xr.DataTree.from_dict(groups), model=model)


def draw(influence):
    figure, (left, right) = plt.subplots(
        1, 2, figsize=(9.5, 3.4), layout="constrained", width_ratios=[2, 1]
    )
    influence.plot(left)
    rows = influence.to_frame()
    joint = rows[rows["quantity"] == "(joint)"]
    worst = joint.loc[joint["distance"].idxmax(), "case"]
    marginals = rows[(rows["case"] == worst) & (rows["quantity"] != "(joint)")].iloc[::-1]
    right.barh(marginals["quantity"], marginals["distance"], xerr=2 * marginals["mcse"])
    right.set(xlabel=f"distance without patient {worst}", xlim=(0, None))
    return figure


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="CSV: survival time y, and numeric predictors")
    parser.add_argument("--out", type=Path, default=Path(), help="folder for the figure")
    args = parser.parse_args(argv)
    influence = rb.influence(fit(pd.read_csv(args.data)))
    rows = influence.to_frame()
    worst = rows[rows["quantity"] == "(joint)"].nlargest(5, "distance")
    shown = ["case", "distance", "mcse", "pareto_k", "status", "method"]
    print(worst[shown].round(3).to_string(index=False))
    args.out.mkdir(parents=True, exist_ok=True)
    draw(influence).savefig(args.out / "surgical_unit.png", dpi=100)
    return rows


if __name__ == "__main__":
    main()
