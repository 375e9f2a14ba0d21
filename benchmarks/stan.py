"""Audits of live Stan programs with nothing declared, and the cost of a further refit.

Run from the project's root: python -m benchmarks.stan [PROGRAM.stan ...]
Each program that is named has its data beside it, as PROGRAM.json. The default is the tests' own.
"""

import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import raobust as rb
from raobust.model.priors import prior_sites
from tests.stan.support import program, sample


def cpu_seconds(work: Callable[[], object]) -> float:
    """Of this process and of those that it starts, whether or not they have ended."""

    def used() -> float:
        running = psutil.Process().children()
        return sum(os.times()[:4]) + sum(sum(each.cpu_times()[:2]) for each in running)

    before = used()
    work()
    return used() - before


def measure(given: rb.StanProgram) -> dict[str, object]:
    """The run is CmdStan's own time for four chains, once it is compiled."""
    sample(given, draws=25)
    gc.collect()  # An earlier program's process must end before the clock starts.
    before = os.times().children_user
    draws = sample(given)
    run, fit, audits = os.times().children_user - before, rb.load(draws, model=given), []
    took = cpu_seconds(lambda: audits.append(rb.audit(fit)))
    rows = audits[0].to_frame()
    ok = rows.groupby("perturbation")["status"].agg(lambda x: (x == "ok").all())
    tried = set(rows.query("kind == 'prior'")["input"])
    outcome = next(iter(fit.outcomes.values()))
    drops = [rb.drop({outcome.name: [x]}) for x in outcome.case_labels[outcome.cases[:4]]]
    swaps = rows.query("kind == 'likelihood' and perturbation.str.contains(' ~ ')")["perturbation"]

    def refits(changes: list[object]) -> float:
        times = [cpu_seconds(lambda x=x: rb.sensitivity(fit, x, [], refit=True)) for x in changes]
        return np.median(times[1:]) / run if changes else np.nan

    return {
        "program": Path(given.path).stem[:20],
        "changes": len(ok),
        "ok": ok.mean(),
        "untried priors": sum(
            site.name not in tried and not any(x.startswith(f"{site.name}[") for x in tried)
            for site in prior_sites(fit)
        ),
        "observations kept": sum(len(x.cases) for x in fit.outcomes.values())
        - rows["perturbation"].str.extract(r"^without (\S+\[.*\])$")[0].nunique(),
        "run s": run,
        "audit s": took,
        "deletion / run": refits(drops),
        "likelihood / run": refits(list(swaps[:1]) * 2),
    }


if __name__ == "__main__":
    programs = [rb.StanProgram(x, Path(x).with_suffix(".json")) for x in sys.argv[1:]]
    programs = programs or [program(x) for x in ("clinics", "growth", "visits", "statements")]
    for i, each in enumerate(programs):
        print(
            pd.DataFrame([measure(each)]).round(3).to_string(index=False, header=not i), flush=True
        )
