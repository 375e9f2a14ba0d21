"""How often verdicts are wrong, each way, against exact answers.

Run from the project's root: python -m benchmarks.verdicts
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats

import raobust as rb
from tests.conjugate import stored_schools
from tests.normal_targets import chains, log_ratio

# Shift and scale of the perturbed posterior, from easy to far past what reweighting can reach.
TARGETS = (
    (-0.1, 1),
    (-0.5, 1),
    (-1, 1),
    (-2, 1),
    (-3, 1),
    (0, 1.25),
    (0, 1.5),
    (0, 2),
    (0, 4),
    (-1, 0.5),
)
BASELINE_PROBABILITIES = (0.7, 0.9, 0.975, 0.999)


def false_claims(runs: int, seed: int = 0) -> pd.DataFrame:
    """Verdicts on claims that the one tried perturbation overturns by exactly 0.01."""
    rng = np.random.default_rng(seed)
    cuts = stats.norm.isf(BASELINE_PROBABILITIES)
    verdicts = []
    for correlation in [0.0, 0.7] * runs:
        x = chains(rng, correlation)
        fit = rb.load({"x": x})
        for shift, scale in TARGETS:
            bounds = stats.norm(shift, scale).sf(cuts) + 0.01
            claims = [
                f"P(x > {cut}) > {bound}"
                for cut, bound in zip(cuts, bounds, strict=True)
                if bound < stats.norm.sf(cut)
            ]
            audit = rb.audit(fit, [], claims, rb.reweight(log_ratio(x, shift, scale)))
            verdicts.append(audit.claims.assign(shift=shift, scale=scale))
    return pd.concat(verdicts, ignore_index=True)


def true_claim(runs: int) -> pd.Series:
    """Verdicts on `P(mu > 0) > 0.6` for eight schools, from stored draws alone."""
    audits = (rb.audit(stored_schools(seed=seed), [], "P(mu > 0) > 0.6") for seed in range(runs))
    return pd.Series([audit.claims["verdict"][0] for audit in audits])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    false = false_claims(runs)
    print(f"{len(false)} claims overturned by 0.01:", false["verdict"].value_counts(normalize=True))
    print((false["verdict"] == "robust").groupby([false["shift"], false["scale"]]).mean().round(4))
    print(f"Eight schools, {runs} runs:", true_claim(runs).value_counts(normalize=True))
