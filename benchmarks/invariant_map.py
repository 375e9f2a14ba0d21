"""The invariant MAP of a logistic regression against PyMC's `find_MAP`, and its memory by rows.

Run from the project's root: python -m benchmarks.invariant_map

Each is timed once from a model already built, compilation included. The draws that the search
starts from come from the normal approximation, so that the benchmark does not wait for a sampler.
"""

import argparse
import sys
import time
import tracemalloc

import numpy as np
import pymc as pm
from scipy import special

import raobust as rb

MOST_RATIO = 5


def problem(rows, coefficients):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, coefficients))
    y = rng.random(rows) < special.expit(x @ rng.normal(0, 0.4, coefficients))
    beta = np.zeros(coefficients)
    for _ in range(10):
        p = special.expit(x @ beta)
        covariance = np.linalg.inv(x.T * (p * (1 - p)) @ x + np.eye(coefficients))
        beta += covariance @ (x.T @ (y - p) - beta)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=x @ pm.Normal("beta", shape=coefficients), observed=y)
    return model, rb.load(
        {"beta": rng.multivariate_normal(beta, covariance, (4, 250))}, model=model
    )


def timed(call):
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def peak_megabytes(fit):
    tracemalloc.start()
    rb.invariant_mode(fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--coefficients", type=int, default=20)
    options = parser.parse_args()
    model, fit = problem(options.rows, options.coefficients)
    usual, theirs = timed(
        lambda: pm.find_MAP(
            model=model, progressbar=False, jitter=False, return_inferencedata=False
        )
    )
    mode, ours = timed(lambda: rb.invariant_mode(fit))
    gap = np.abs(mode.point["beta"] - usual["beta"]).max()
    print(f"{options.rows:,} rows, {options.coefficients} coefficients; modes {gap:.2g} apart")
    print(f"pm.find_MAP {theirs:.2f} s, rb.invariant_mode {ours:.2f} s, ratio {ours / theirs:.2f}")
    for rows in (options.rows // 2, options.rows, 2 * options.rows):
        print(
            f"{rows:,} rows: peak {peak_megabytes(problem(rows, options.coefficients)[1]):.1f} MB"
        )
    sys.exit(ours > MOST_RATIO * theirs)
