"""`rb.fewest_to_overturn`: a small set of observations whose loss overturns a claim."""

from numbers import Integral

import numpy as np
import pandas as pd

from raobust.analysis.adverse import labelled, most_adverse, nested_deletions
from raobust.analysis.claim_monitor import FAILS, HOLDS, OPEN, ClaimMonitor
from raobust.analysis.deciding import decide, decide_baseline
from raobust.analysis.monitors import watch
from raobust.analysis.results import Fewest
from raobust.diagnostics.convergence import baseline_convergence
from raobust.engine.figures import Figures
from raobust.engine.refit.refitter import Refit, Refitter
from raobust.engine.reweight import Reweighter
from raobust.errors import RaobustError
from raobust.estimators.status import OK
from raobust.io.load import as_fit
from raobust.model.claims import read_claim
from raobust.model.fit import Fit


def fewest_to_overturn(
    fit: Fit,
    claim: str,
    refit: Refit = "auto",
    *,
    at_most: int | None = None,
    max_refits: int | None = None,
    seed: int | None = None,
) -> Fewest:
    """An upper bound on how few observations must go for a claim to fail.

    Observations are ranked by their first-order effect, and the leading ones are left out
    together until reweighting or a refit confirms that the claim fails. A smaller set may exist.
    A count's trials leave one at a time, and no set takes all the data on the claim's subject.
    `at_most` ends the search: by default at half the observations, and at 500.
    """
    fit = as_fit(fit)
    if at_most is not None and (not isinstance(at_most, Integral) or at_most < 1):
        raise RaobustError(f"at_most must be a whole number, 1 or more; got {at_most!r:.60}.")
    read = read_claim(claim, fit.selector)
    reweighter = Reweighter(fit, read.quantities)
    refitter = Refitter(reweighter, refit, max_refits, seed)
    return search(refitter, watch(refitter, [read])[0], at_most, within=1)


def search(
    refitter: Refitter, monitor: ClaimMonitor, at_most: int | None = None, within: float = 1.25
) -> Fewest:
    """The same, for a claim that is being watched. Refits narrow the count to `within` a factor."""
    reweighter, claim = refitter.reweighter, monitor.claim
    fit = reweighter.fit
    decide_baseline(refitter, monitor)
    ranked = most_adverse(reweighter, claim, at_most)
    figures = nested_deletions(reweighter, ranked) if ranked else monitor.unchanged
    if monitor.baseline.standing[0] == HOLDS:
        _confirm(refitter, monitor, figures, within)
        last_row = np.array([len(figures) - 1])
        now = monitor.under(figures)
        if now.status[-1] == OK and not (now.standing == FAILS).any():
            decide(refitter, monitor, figures, last_row)
    curve = pd.DataFrame(
        {"count": bool(ranked) + np.arange(len(figures)), **monitor.columns(figures)}
    )
    standing, start = monitor.under(figures).standing, monitor.baseline.standing[0]

    cases: dict[str, list[object]] = {}
    names: list[str] = []
    last = curve.iloc[-1]
    if start == HOLDS and (standing == FAILS).any():
        count = int(np.argmax(standing == FAILS)) + 1
        outcome, last = "overturned", curve.iloc[count - 1]
        cases, names = labelled(fit, ranked[:count])
        reweighter.note(
            "This is an upper bound: a smaller set of observations may overturn the claim."
        )
    elif start == HOLDS and standing[-1] == HOLDS:
        outcome = "not_found"
        reweighter.note(
            f"The {len(ranked)} most adverse observations do not overturn it; others might."
            if ranked
            else "No adverse observation can go without taking all the data on the claim's subject."
        )
    else:
        outcome = "fails_at_baseline" if start == FAILS else "unknown"
        if start == HOLDS:
            reweighter.note(f"The larger sets could not be judged reliably. {refitter.remedy}")
    row = {
        "claim": claim.text,
        "outcome": outcome,
        "count": sum(map(len, cases.values())) or np.nan,
        "cases": ", ".join(names),
        "survives": int(np.cumprod(standing == HOLDS).sum()) if start == HOLDS and ranked else 0,
    }
    row |= {key: last[key] if cases else np.nan for key in ("value", "mcse")}
    row |= {"status": "ok" if start == FAILS else last["status"], "method": last["method"]}
    return Fewest(
        pd.DataFrame([row]), baseline_convergence(fit), tuple(reweighter.notes), cases, curve
    )


def _confirm(refitter: Refitter, monitor: ClaimMonitor, figures: Figures, within: float) -> None:
    """Refit larger and larger sets until one overturns the claim, then bisect."""
    tried: set[int] = set()
    while True:
        now = monitor.under(figures)
        failing = np.flatnonzero(now.standing == FAILS)
        end = failing[0] if len(failing) else len(figures)
        trusted = (now.status[:end] == OK) | (now.standing[:end] != OPEN)
        known = np.flatnonzero(trusted)
        first = known[-1] + 1 if len(known) else 0
        waiting = [row for row in range(first, end) if row not in tried]
        if not waiting or (len(failing) and end + 1 < within * (first + 1)):
            return
        guess = np.sqrt(max(first, 1) * (end + 1)) - 1 if len(failing) else 4 * first
        row = min(waiting, key=lambda each: abs(each - guess))
        tried.add(row)
        spent = refitter.budget.refits
        monitor.settle(refitter, figures, [row])
        if refitter.budget.refits == spent or figures.refit_fault[row]:
            return
