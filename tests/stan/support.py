"""The Stan programs beside this file, with made-up data, and their fits by CmdStan itself."""

import os
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import raobust as rb
from raobust.backends.stan.cmdstan import cmdstan_folder
from raobust.backends.stan.sampling import sampled
from raobust.io.stan.output import read_stan

PROGRAMS = Path(__file__).parent / "programs"
_KEPT = tempfile.TemporaryDirectory()


def need_cmdstan():
    """CI sets REQUIRE_CMDSTAN, so that nothing is skipped there."""
    try:
        cmdstan_folder()
    except rb.RaobustError as error:
        (pytest.fail if os.environ.get("REQUIRE_CMDSTAN") else pytest.skip)(str(error))


def statements(rng, n=24):
    x = rng.normal(size=(n, 2))
    eta, lasted = 0.3 + x @ [0.5, -0.3], rng.exponential(0.6, n)
    return {
        "N": n,
        "X": x,
        "plain": rng.normal(eta, 1),
        "positive": np.abs(rng.normal(1, 1, n)),
        "times": np.minimum(lasted, 0.8),
        "censored": (lasted > 0.8).astype(int),
        "weighted": rng.normal(1, 1, n),
        "w": rng.uniform(0.5, 2, n),
        "mixed": rng.normal(rng.choice([-2, 1], n), 1),
        "custom": rng.laplace(1, 1, n),
        "batch": rng.logistic(eta, 1),
        "counts": rng.poisson(np.exp(eta)),
        "ratings": 1 + np.digitize(rng.logistic(eta), [-0.5, 1]),
        "inflated": rng.poisson(1.7, n) * (rng.random(n) > 0.25),
        "sliced": rng.binomial(1, expit(eta)),
        "choice": rng.integers(1, 4, n),
        "pairs": rng.multivariate_normal([1, 0], [[1, 0.4], [0.4, 1]], n),
    }


def regression(rng, n=24):
    x = rng.normal(size=n)
    return {"N": n, "centred": x - x.mean(), "y": rng.normal(1 + 0.5 * x)}


def clinics(rng, count=12):
    clinic, treated = np.repeat(np.arange(count), 4), np.tile([0, 1], 2 * count)
    size = rng.integers(15, 40, len(clinic))
    events = rng.binomial(size, expit(-0.5 + 0.4 * treated + rng.normal(0, 0.7, count)[clinic]))
    columns = {"clinic": clinic + 1, "treated": treated, "size": size, "events": events}
    return {"N": len(clinic), "J": count, **columns}


def growth(rng, n=25):
    age = np.linspace(0.5, 12, n)
    height = 3 - 2 * np.exp(-0.35 * age) + 0.15 * rng.standard_t(4, n)
    return {"N": n, "age": age, "height": height}


def visits(rng, count=12):
    patient, week = np.repeat(np.arange(count), 6), np.tile(np.arange(6.0), count)
    dose, own = rng.normal(size=len(week)), rng.normal(0, [1, 0.3], (count, 2))[patient]
    y = rng.normal(1 + 0.5 * dose + own[:, 0] + (0.3 + own[:, 1]) * week, 0.7)
    return {
        "N": len(y),
        "K": 2,
        "N_1": count,
        "J_1": patient + 1,
        "prior_only": 0,
        "Y": np.minimum(y, 4),
        "cens": (y > 4).astype(int),
        "X": np.column_stack([dose, week]),
        "Z_1_2": week,
    }


def data_of(name):
    makers = (statements, regression, clinics, growth, visits)
    return {each.__name__: each for each in makers}[name](np.random.default_rng(0))


def program(name, **changed):
    return rb.StanProgram(PROGRAMS / f"{name}.stan", data=data_of(name) | changed)


def edited(name, old, new, **changed):
    text = (PROGRAMS / f"{name}.stan").read_text()
    assert text.count(old) == 1
    path = Path(tempfile.mkdtemp(dir=_KEPT.name), f"{name}.stan")
    path.write_text(text.replace(old, new))
    return rb.StanProgram(path, data=data_of(name) | changed)


def sample(given, draws=1000, seed=1):
    need_cmdstan()
    with sampled(given, 4, draws, seed) as files:
        return read_stan(files)


@cache
def draws_of(name):
    return sample(program(name))


@cache
def fit_of(name):
    return rb.load(draws_of(name), model=program(name))


if __name__ == "__main__":
    draws_of("regression")
