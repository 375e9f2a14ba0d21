"""How often error bars cover the truth on a grid of normal targets.

Run from the project's root: python -m benchmarks.accuracy
"""

import argparse

import numpy as np
import pandas as pd

import raobust as rb
from tests.normal_targets import TARGETS, chains, exact_distance, log_ratio


def study(runs: int, seed: int = 0) -> pd.DataFrame:
    """One row for each run, kind of chain, target and quantity, with the truth beside it.

    `x` carries the whole change, `mixed` part of it, and `untouched` none.
    """
    rng = np.random.default_rng(seed)
    shift, scale = np.array(TARGETS).T
    joint = exact_distance(shift, scale)
    mixed = exact_distance(shift / np.sqrt(2), np.sqrt((1 + scale**2) / 2))
    truth = np.c_[joint, joint, mixed, 0 * joint].ravel()
    about = {
        key: np.repeat(x, 4)
        for key, x in {"target_shift": shift, "scale": scale, "joint": joint}.items()
    }
    frames = []
    for correlation in [0.0, 0.7] * runs:
        x, z = chains(rng, correlation), chains(rng, correlation)
        fit = rb.load({"x": x, "mixed": x + z, "untouched": z})
        changes = [rb.reweight(log_ratio(x, *target)) for target in TARGETS]
        frame = rb.sensitivity(fit, changes).to_frame()
        frames.append(frame.assign(truth=truth, correlation=correlation, **about))
    table = pd.concat(frames, ignore_index=True)
    error = (table["distance"] - table["truth"]).abs()
    return table.assign(
        ok=table["status"] == "ok",
        covered=error <= 2 * table["mcse"],
        badly_off=error > np.maximum(0.02, 4 * table["mcse"]),
    )


def figures(table: pd.DataFrame) -> dict[str, float]:
    ok = table[table["ok"]]
    moved, untouched = (ok["quantity"] != "untouched"), (ok["quantity"] == "untouched")
    joint = table[table["quantity"] == "(joint)"]
    small_shifts = joint[(joint["scale"] == 1) & (joint["target_shift"] <= 1)]
    return {
        "joint covered": ok["covered"][ok["quantity"] == "(joint)"].mean(),
        "marginals covered": ok["covered"][moved & (ok["quantity"] != "(joint)")].mean(),
        "ok yet badly off": (joint["ok"] & joint["badly_off"]).mean(),
        "shifts up to 1 sd ok": small_shifts["ok"].mean(),
        "shift of 1 sd ok": small_shifts["ok"][small_shifts["target_shift"] == 1].mean(),
        "untouched RMS": np.sqrt((ok["distance"][untouched & (ok["joint"] <= 0.5)] ** 2).mean()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    results = study(parser.parse_args().runs)
    print(
        pd.DataFrame({key: figures(part) for key, part in results.groupby("correlation")}).round(4)
    )
    joint = results[results["quantity"] == "(joint)"]
    joint = joint.assign(covered=joint["covered"].where(joint["ok"]).astype(float))
    print(joint.groupby(["target_shift", "scale"])[["truth", "ok", "covered"]].mean().round(3))
