"""Redraw the six figures of Cerquides, "Parametrization invariant interpretation of priors and
posteriors", from raobust's public interface.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import raobust as rb

COIN = rb.manifold("bernoulli")
JEFFREYS = rb.invariant_density("Beta(0.5, 0.5)", COIN)
THETA = np.sin(np.linspace(0, np.pi / 2, 802)[1:-1]) ** 2


def panels(count, width=4.4, height=3.2):
    return plt.subplots(1, count, figsize=(width * count, height), layout="constrained")


def in_theta():
    figure, ax = panels(1)
    JEFFREYS.ordinary_mode().plot(ax)
    return figure


def in_two_other_charts():
    figure, axes = panels(2, width=3.8)
    for ax, chart in zip(axes, ["arcsin", "1/p"], strict=True):
        JEFFREYS.ordinary_mode(chart).plot(ax)
    return figure


def the_manifold():
    figure, ax = panels(1, width=3.8, height=3.7)

    def embedded(p):
        angle = COIN.arc_length(p) / 2
        return 2 * np.array([np.sin(angle), np.cos(angle)])

    ax.plot(*embedded(THETA), color="#222222")
    for start in (0.0, 0.5):
        length = np.diff(COIN.arc_length([start, start + 0.1]))[0]
        label = f"{start:g} to {start + 0.1:g}: length {length:.2f}"
        ax.plot(*embedded(np.linspace(start, start + 0.1)), lw=4, label=label)
    for p in np.linspace(0, 1, 11):
        ax.plot(*embedded(p), ".", color="#222222")
        ax.text(*1.08 * embedded(p), f"{p:g}", ha="center", va="center", fontsize="small")
    ax.set(xlim=(-0.1, 2.3), ylim=(-0.1, 2.3), aspect=1, xlabel="2√p", ylabel="2√(1 − p)")
    ax.legend(frameon=False, loc="lower left", fontsize="small")
    return figure


def above_the_manifold():
    return JEFFREYS.plot_manifold().figure


def symmetric_betas():
    figure, ax = panels(1, width=5.4, height=3.5)
    for alpha in (0.1, 0.3, 0.5, 0.7, 1, 2):
        density = rb.invariant_density(f"Beta({alpha}, {alpha})", COIN)
        ax.plot(COIN.arc_length(THETA), density.pdf(THETA), label=f"α = {alpha}")
    marks = [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]
    ax.set_xticks(COIN.arc_length(marks), [f"{p:g}" for p in marks])
    ax.set(xlim=(0, np.pi), ylim=(0, 1.05), ylabel="invariant density")
    ax.set_xlabel("p, spaced by Fisher arc length")
    ax.legend(frameon=False, ncols=3, loc="upper center", fontsize="small")
    return figure


def a_skewed_beta():
    return rb.invariant_density("Beta(1.05, 2.05)", COIN).plot(["standard"])[0].figure


FIGURES = [
    in_theta,
    in_two_other_charts,
    the_manifold,
    above_the_manifold,
    symmetric_betas,
    a_skewed_beta,
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("."), help="where the figures go")
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    plt.switch_backend("Agg")
    for number, draw in enumerate(FIGURES, 1):
        path = out / f"invariant_{number}.png"
        draw().savefig(path, dpi=100)
        print(path)
