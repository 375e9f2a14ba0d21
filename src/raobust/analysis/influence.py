"""`rb.influence`: how far the loss of each observation, or group, moves the posterior."""

from typing import Any

from raobust.analysis.deleting import delete_cases, delete_groups
from raobust.analysis.refitting import Refit, Refitter
from raobust.analysis.results import Influence
from raobust.analysis.shortfall import close
from raobust.analysis.study import Study
from raobust.fit.deletions import find_groups
from raobust.fit.fit import Fit
from raobust.fit.selection import VarNames
from raobust.sources.load import as_fit


def influence(
    fit: Fit,
    groups: Any = None,
    var_names: VarNames = None,
    refit: Refit = "auto",
    *,
    max_refits: int | None = None,
    seed: int | None = None,
) -> Influence:
    """Joint and marginal distances to the posterior without each observation, or each group.

    `groups` is a label for each observation (in a dict by outcome, if there are several), or the
    name of a coordinate or grouping factor. The other arguments are those of `rb.sensitivity`.
    """
    fit = as_fit(fit)
    study = Study(fit, fit._selection(var_names))
    refitter = Refitter(study, refit, max_refits, seed)
    if groups is None:
        trials = delete_cases(study, refitter.seed)
    else:
        trials = delete_groups(study, *find_groups(fit, groups), refitter.seed)
    refitter.settle(trials)
    notes = close(refitter, trials)
    rows = trials.frame(study.quantities.names, ["variable", "case", "own_effect", "note"])
    return Influence(rows, fit._convergence, notes)
