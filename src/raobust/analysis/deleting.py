"""Trials that leave out each observation, or each group of them."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from raobust.analysis.integrating import integrate_effects
from raobust.analysis.study import Study
from raobust.analysis.trials import Trials, together
from raobust.estimators.estimates import stack
from raobust.fit.changes import Change
from raobust.fit.deletions import Deletion, Groups, deletion_change, freed_mass
from raobust.fit.outcomes import Outcome
from raobust.fit.slabs import map_slabs
from raobust.progress import progress

_SUMS_PER_BLOCK = 16_000_000


def delete_cases(study: Study, seed: int) -> Trials:
    """Each observation of each outcome."""
    outcomes = study.fit._require_outcomes().values()
    study.require_room(sum(len(outcome.cases) for outcome in outcomes))
    return together([_cases_of(study, outcome, seed) for outcome in outcomes])


def delete_groups(study: Study, factor: str, groups: Groups, seed: int) -> Trials:
    """Each group of one factor."""
    fit, deletions = study.fit, list(groups.values())
    study.require_room(len(deletions))
    step = max(_SUMS_PER_BLOCK // fit._n, 1)
    nothing = np.empty(0, dtype=int)
    parts = []
    with progress(f"Leaving out each {factor}", len(deletions)) as advance:
        for start in range(0, len(deletions), step):
            block = deletions[start : start + step]
            sums = sum(
                outcome.sums([each.get(name, nothing) for each in block])
                for name, outcome in fit._outcomes.items()
            )
            parts.append(study.kernel.of_log_ratios(np.asarray(sums), sign=-1))
            advance(len(block))
    labels = [f"without {factor} {label}" for label in groups]
    cases = np.empty(len(groups), dtype=object)
    cases[:] = [str(label) if isinstance(label, tuple) else label for label in groups]
    trials = Trials.of(
        stack(parts),
        _changes(study, deletions.__getitem__, labels),
        perturbation=labels,
        kind="data",
        input=f"each {factor}",
        variable=[", ".join(each) for each in deletions],
        case=cases,
    )
    trials.allow_for(freed_mass(fit, list(fit._outcomes)))
    integrate_effects(study, trials, deletions.__getitem__, seed)
    return trials


def _cases_of(study: Study, outcome: Outcome, seed: int) -> Trials:
    name, cases = outcome.name, outcome.cases
    with progress(f"Leaving out each observation of {name}", len(outcome.case_labels)) as advance:
        parts = map_slabs(partial(study.kernel.of_slab, sign=-1), outcome.slabs, advance)
    estimates = stack(parts) if outcome.present is None else stack(parts).take(cases)
    labels = [f"without {name}[{label}]" for label in outcome.case_labels[cases]]

    def deletion(row: int) -> Deletion:
        return {name: cases[row : row + 1]}

    trials = Trials.of(
        estimates,
        _changes(study, deletion, labels),
        perturbation=labels,
        kind="data",
        input=f"each observation of {name}",
        variable=name,
        case=outcome.case_labels[cases],
    )
    trials.allow_for(freed_mass(study.fit, [name]))
    integrate_effects(study, trials, deletion, seed)
    return trials


def _changes(
    study: Study, deletion: Callable[[int], Deletion], labels: Sequence[str]
) -> Callable[[int], Change]:
    return lambda row: deletion_change(study.fit, deletion(row), labels[row])
