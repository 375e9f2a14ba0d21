"""`rb.sensitivity`: how far a change of prior, likelihood or data moves the posterior."""

from typing import Any

import numpy as np

from raobust.analysis.refitting import Refit, Refitter
from raobust.analysis.results import Sensitivity
from raobust.analysis.shortfall import close
from raobust.analysis.study import Study
from raobust.fit.fit import Fit
from raobust.fit.perturbations import as_perturbations
from raobust.fit.resolve import resolve
from raobust.fit.selection import VarNames
from raobust.sources.load import as_fit


def sensitivity(
    fit: Fit,
    perturbation: Any,
    var_names: VarNames = None,
    refit: Refit = "auto",
    *,
    max_refits: int | None = None,
    seed: int | None = None,
) -> Sensitivity:
    """Joint and marginal distances between the baseline posterior and each perturbed one.

    Args:
        fit: From `rb.load`.
        perturbation: A perturbation, a statement such as `"tau ~ HalfNormal(5)"`, or a list.
        var_names: Variables, elements, expressions or functions of the draws (in a dict, to name
            them). None means the model's parameters, and `[]` the joint distance alone.
        refit: `"auto"` refits what reweighting cannot settle, `True` all and `False` nothing.
        max_refits: The most refits to run; 20 by default.
        seed: For the refits; 0 by default.
    """
    fit = as_fit(fit)
    study = Study(fit, fit._selection(var_names))
    refitter = Refitter(study, refit, max_refits, seed)
    trials = study.run(
        [item for each in as_perturbations(perturbation) for item in resolve(fit, each)]
    )
    refitter.settle(trials)
    notes = close(refitter, trials)
    along = [] if np.isnan(trials.about["eps"]).all() else ["eps", "prior_distance"]
    rows = trials.frame(study.quantities.names, [*along, "detail", "note"])
    return Sensitivity(rows, fit._convergence, notes)
