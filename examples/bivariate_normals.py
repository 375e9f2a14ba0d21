"""Two bivariate normals: their distance, their KL divergences and the path between them.

From Bharath and Kurtek's talk "Riemannian Framework for Assessing Bayes Robustness". Two of its
figures are misprints: the first mean, (0.5, 0.2), gives its results only as (0.5, −0.2), and the
first divergence, 1.2522, is 1.2527.
"""

import argparse
from pathlib import Path

from scipy.stats import multivariate_normal

import raobust as rb

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path(), help="folder for the figure")
out = parser.parse_args().out

first = multivariate_normal([0.5, -0.2], [[1.2, 0.4], [0.4, 0.6]])
second = multivariate_normal([0.0, 0.5], [[0.5, -0.2], [-0.2, 0.7]])
as_printed = multivariate_normal([0.5, 0.2], first.cov)

forward, backward = rb.kl_divergence(first, second)
print(f"distance: {rb.distance(first, second):.5f}")
print(f"KL(first, second): {forward:.5f}")
print(f"KL(second, first): {backward:.5f}")
print(f"distance with the misprinted mean: {rb.distance(as_printed, second):.5f}")

out.mkdir(parents=True, exist_ok=True)
rb.geodesic(first, second).plot(0.5).figure.savefig(out / "bivariate_normals.png", dpi=100)
