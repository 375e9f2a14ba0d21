"""The default audit's reweighting pass on the bacteria model, beside refits of that model.

Run from the project's root: python -m benchmarks.bacteria

Times are CPU seconds over all threads, which other work on the machine disturbs least.
"""

import time
from collections.abc import Callable
from importlib import import_module
from statistics import mean
from typing import TypeVar

import raobust as rb
from raobust.examples import bacteria

CLAIMS = ("P(drug < 0) > 0.9", "P(week < 0) > 0.9")
OBSERVATIONS = 220
LATER_REFITS = (50, 100, 150)

Result = TypeVar("Result")


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def refit_without(fit: rb.Fit, case: int) -> float:
    result, took = timed(lambda: rb.sensitivity(fit, rb.drop([case]), refit=True))
    assert (result.to_frame()["method"] == "refit").all()
    return took


def main() -> None:
    fit = bacteria.fit()
    # Both sides need these, so neither pays for importing them.
    for module in ("raobust.analysis.audit", "arviz_stats.base"):
        import_module(module)
    audit, reweighting = timed(lambda: rb.audit(fit, claims=CLAIMS, refit=False))
    changes = (audit.to_frame()["quantity"] == "(joint)").sum()
    first = refit_without(fit, 0)
    later = mean(refit_without(fit, case) for case in LATER_REFITS)
    every = first + (OBSERVATIONS - 1) * later
    print(fit)
    print(f"Reweighting pass, {changes} changes, with its own compilation: {reweighting:.1f} s")
    print(f"One refit, with compilation: {first:.1f} s; the pass costs {reweighting / first:.2f}×")
    print(f"A further refit: {later:.1f} s (mean of {len(LATER_REFITS)})")
    print(
        f"Refitting each of {OBSERVATIONS} observations, extrapolated: {every:.0f} s, "
        f"{every / reweighting:.0f}× the pass"
    )


if __name__ == "__main__":
    main()
