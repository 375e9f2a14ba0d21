"""The surgical-unit script. `made_up_patients.csv` is simulated, with the real file's columns."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from examples import surgical_unit
from tests.reference import REFERENCE
from tests.worked.exact import assert_within_error

MADE_UP = Path(__file__).with_name("made_up_patients.csv")
BESIDE_THE_PROJECT = Path(__file__).parents[3] / "shared" / "data" / "surgical_unit.csv"
REAL = Path(os.environ.get("SURGICAL_UNIT_CSV", BESIDE_THE_PROJECT))


def exact_influence(table):
    """The distance between the normal posteriors with and without each row."""
    z = table.drop(columns="y").to_numpy()
    x = np.column_stack([np.ones(len(z)), (z - z.mean(axis=0)) / z.std(axis=0, ddof=1)])
    y = np.log(table["y"].to_numpy())
    variance = np.sum((y - x @ np.linalg.pinv(x) @ y) ** 2) / (len(y) - 9)

    def posterior(kept):
        cov = np.linalg.inv(x[kept].T @ x[kept] / variance + np.eye(9) / 1000)
        return cov @ x[kept].T @ y[kept] / variance, cov

    mean, cov = posterior(slice(None))
    distances = []
    for other_mean, other_cov in map(posterior, ~np.eye(len(y), dtype=bool)):
        middle, shift = (cov + other_cov) / 2, mean - other_mean
        spread = np.linalg.det(np.linalg.solve(middle, cov) @ np.linalg.solve(middle, other_cov))
        overlap = spread**0.25 * np.exp(-shift @ np.linalg.solve(middle, shift) / 8)
        distances.append(np.arccos(overlap))
    return np.array(distances)


def assert_script_gives(exact, data, out):
    rows = surgical_unit.main([str(data), "--out", str(out)])
    joint = rows[rows["quantity"] == "(joint)"].sort_values("case")
    assert list(joint["case"]) == list(range(1, len(exact) + 1))
    assert (joint["status"] == "ok").all()
    assert joint["mcse"].max() < 0.02
    assert_within_error(joint["distance"], exact, joint["mcse"])
    assert np.argmax(joint["distance"]) == np.argmax(exact)
    assert (out / "surgical_unit.png").exists()


def test_made_up_patients_against_the_closed_form(out):
    assert_script_gives(exact_influence(pd.read_csv(MADE_UP)), MADE_UP, out)


@pytest.mark.skipif(
    not REAL.exists(), reason="these data may not be redistributed: set SURGICAL_UNIT_CSV to a copy"
)
def test_real_patients_against_the_reference(out):
    assert_script_gives(REFERENCE["surgical_unit"]["joint influence, in row order"], REAL, out)
