"""`rb.tipping_point`: where along a path a claim stops holding."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from raobust.analysis.refitting import Refit, Refitter
from raobust.analysis.results import TippingPoint
from raobust.analysis.standing import FAILS, HOLDS, OPEN, Standing, Watched, watch, with_claims
from raobust.analysis.study import Study
from raobust.analysis.trials import METHOD_NAMES, REFIT, Trials
from raobust.arrays import Array
from raobust.densities.base import Density
from raobust.densities.defaults import summary
from raobust.densities.distance import distance
from raobust.errors import RaobustError
from raobust.estimators.status import OK, ROUGH, STATUS_NAMES
from raobust.fit import perturbations as asked
from raobust.fit.claims import read_claim
from raobust.fit.fit import Fit
from raobust.fit.inputs import one_element
from raobust.fit.paths import Path
from raobust.fit.resolve import as_swap, resolve
from raobust.fit.selection import Selection
from raobust.fit.sweeps import Sweep
from raobust.sources.load import as_fit

_STEPS, _FINE_STEPS, _MOST_REFINEMENTS = 40, 8, 10
_ERRORS_PER_STEP = 6


@dataclass(frozen=True, eq=False)
class Tip:
    """One path's answer."""

    row: dict[str, Any]
    curve: pd.DataFrame
    priors: tuple[Density | None, Density | None]


def tipping_point(
    fit: Fit,
    claim: str,
    along: Any,
    refit: Refit = "auto",
    *,
    max_refits: int | None = None,
    seed: int | None = None,
) -> TippingPoint:
    """The first `eps` at which a claim fails, for each path in `along`.

    `along` is an `rb.contaminate` or an `rb.vary`, searched from 0 to its largest `eps`. A swap
    or a statement stands for the geodesic to it. The other arguments are as for `rb.sensitivity`.
    """
    fit = as_fit(fit)
    claims = [read_claim(claim, fit._selector)]
    study = Study(fit, with_claims(Selection(), claims))
    refitter = Refitter(study, refit, max_refits, seed)
    paths = [path for each in asked.as_perturbations(along) for path in _paths(fit, each)]
    if not paths:
        raise RaobustError("along is empty. Give rb.contaminate(...) or rb.vary(...).")
    (watched,) = watch(study, claims)
    tips = [find_tip(refitter, watched, path) for path in paths]
    rows = pd.DataFrame([tip.row for tip in tips])
    if watched.doubt:
        study.note(f"The claim cannot be judged: {watched.doubt}.")
    elif (rows["status"] != "ok").any():
        study.note(f"Part of a path could not be judged reliably. {refitter.remedy}")
    elif (rows["outcome"] == "unknown").any():
        study.note("The claim comes within Monte Carlo error of its bound. More draws would tell.")
    curve = pd.concat([tip.curve for tip in tips], ignore_index=True)
    return TippingPoint(
        rows, fit._convergence, tuple(study.notes), curve, tuple(x.priors for x in tips)
    )


def find_tip(refitter: Refitter, watched: Watched, path: Path | Sweep) -> Tip:
    """Search one path on a grid, then on a finer one where the claim crosses its bound."""
    grid = np.linspace(0, path.eps.max(), _STEPS + 1)
    trials, standing = _walk(refitter, watched, replace(path, eps=grid))
    row: dict[str, Any] = {
        "claim": watched.claim.text,
        "perturbation": path.label,
        "outcome": "unknown",
        **dict.fromkeys(("eps", "mcse", "prior_distance", "hyperparameter"), np.nan),
        "prior": "",
    }
    crossed = np.flatnonzero(~(standing.gap > 0))
    reached = slice(crossed[0] + 1 if len(crossed) else None)
    # Up to the crossing, a point must hold or be an `ok` figure on its way there.
    unsettled = (standing.standing[reached] == OPEN) & (standing.status[reached] != OK)
    status = int(standing.status[reached][unsettled].max(initial=OK))
    priors: tuple[Density | None, Density | None] = (None, None)
    if watched.baseline.standing[0] == FAILS:
        row["outcome"], status = "fails_at_baseline", OK
    elif (standing.standing == HOLDS).all() and watched.baseline.standing[0] == HOLDS:
        row["outcome"], status = "holds", int(standing.status.max())
    elif watched.baseline.standing[0] == HOLDS and len(crossed) and status == OK:
        eps, mcse, status = _crossing(refitter, watched, path, grid, standing, int(crossed[0]))
        if status == OK:
            priors = _baseline_prior(path), path.prior_at(eps)
            if not (standing.standing == FAILS).any():
                refitter.study.note(
                    f"Along {path.label} the claim fails by less than its Monte Carlo error."
                )
            row |= {"outcome": "tips", "eps": eps, "mcse": mcse, **_describe(path, eps, priors)}
    else:
        status = int(standing.status[standing.standing == OPEN].max(initial=status))
    row["status"] = STATUS_NAMES[status]
    row["method"] = METHOD_NAMES[trials.method[reached, 0].max()]
    curve = {
        "claim": row["claim"],
        "perturbation": path.label,
        "eps": grid,
        **watched.columns(trials),
    }
    return Tip(row, pd.DataFrame(curve), priors)


def _walk(refitter: Refitter, watched: Watched, path: Path | Sweep) -> tuple[Trials, Standing]:
    """Refit from the far end inward, since a far refit also serves the points before it."""
    study = refitter.study
    trials = study.run([path])
    if watched.baseline.standing[0] == HOLDS:
        for row in range(len(trials) - 1, -1, -1):
            standing = watched.under(trials.estimates)
            wanted = refitter.everything or standing.status[row] != OK
            crossed = (standing.status[:row] == OK) & (standing.gap[:row] < 0)
            if wanted and not crossed.any():
                refitter.settle(trials, [row])
    study.conclude(trials)
    return trials, watched.under(trials.estimates)


def _crossing(
    refitter: Refitter,
    watched: Watched,
    path: Path | Sweep,
    grid: Array,
    coarse: Standing,
    after: int,
) -> tuple[float, float, int]:
    """Narrow the step that crosses until the claim moves by only a few errors over it."""
    ends, gaps = grid[after - 1 : after + 1], coarse.gap[after - 1 : after + 1]
    # Points settled by different refits jitter, so their slope comes from a longer stretch.
    around = slice(max(after - 3, 0), after + 3)
    trend = abs(np.polyfit(grid[around], coarse.gap[around], 1)[0])
    slope = np.fmin((gaps[0] - gaps[1]) / (ends[1] - ends[0]), trend)
    for _ in range(_MOST_REFINEMENTS):
        points = np.linspace(ends[0], ends[1], _FINE_STEPS + 1)
        trials, fine = _walk(refitter, watched, replace(path, eps=points))
        gaps = np.r_[gaps[0], fine.gap[1:-1], gaps[1]]
        past = int(np.argmax(~(gaps > 0)))
        step = slice(past - 1, past + 1)
        ends, gaps, error = points[step], gaps[step], fine.gap_mcse[step].max()
        steep = gaps[0] - gaps[1] > _ERRORS_PER_STEP * error
        if steep or not (trials.method[:, 0] == REFIT).any():
            slope = (gaps[0] - gaps[1]) / (ends[1] - ends[0])
        if not steep:
            break
    eps = ends[0] + (ends[1] - ends[0]) * gaps[0] / (gaps[0] - gaps[1])
    status = int(fine.status[step].max()) if np.isfinite(eps + slope) else ROUGH
    return float(eps), float(error / slope), status


def _baseline_prior(path: Path | Sweep) -> Density | None:
    source = path.toward.input if isinstance(path, Path) else path.input
    if source.constant is None or source.site.event_shape:
        return None
    return one_element(source.constant, source.site.shape, source.at)


def _describe(path: Path | Sweep, eps: float, priors: tuple[Any, Any]) -> dict[str, Any]:
    moved = path.change(eps).prior_distance
    if np.isnan(moved) and priors[1] is not None:
        moved = distance(*priors)
    return {
        "prior_distance": moved,
        "hyperparameter": path.value_at(eps) if isinstance(path, Sweep) else np.nan,
        "prior": "" if priors[1] is None else summary(priors[1]),
    }


def _paths(fit: Fit, along: asked.Perturbation) -> list[Path | Sweep]:
    if isinstance(along, asked.Statement):
        along = as_swap(fit, along)
    if isinstance(along, asked.Swap):
        along = asked.contaminate(along.name, along.new, on=along.on)
    if not isinstance(along, asked.Contaminate | asked.Vary):
        raise RaobustError(
            "A tipping point lies on a path: give rb.contaminate(...) or rb.vary(...)."
        )
    if not along.eps.max() > 0:
        raise RaobustError("The path ends where it starts. Leave eps out to search from 0 to 1.")
    return [each for each in resolve(fit, along) if isinstance(each, Path | Sweep)]
