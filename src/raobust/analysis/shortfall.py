"""One note for all the figures that are short of `ok`, with the remedy."""

import numpy as np

from raobust.analysis.refitting import Refitter
from raobust.analysis.trials import Trials
from raobust.estimators.status import OK


def close(refitter: Refitter, trials: Trials) -> tuple[str, ...]:
    """Finish the trials, and give every note that their study raised."""
    study = refitter.study
    study.conclude(trials)
    undefined = np.isnan(study.quantities.values).any(axis=0)
    if undefined.any():
        name = study.quantities.names[int(undefined.argmax())]
        study.note(f"{name} is NaN at some draws, so it has no distance.")
    heavy = list(dict.fromkeys(np.array(study.quantities.names)[study.quantities.heavy]))
    if heavy:
        others = f" and {len(heavy) - 1:,} more" if len(heavy) > 1 else ""
        study.note(
            f"The tails of {heavy[0]}{others} are too heavy for means, shifts and their errors to "
            "be trusted. Distances are not affected."
        )
    status = trials.estimates.status[:, np.r_[True, ~undefined]]
    short = (status != OK).any(axis=1)
    if not short.any():
        return tuple(study.notes)
    reasons = [note for note in dict.fromkeys(trials.about["note"][short]) if note][:3]
    if (short & (status[:, 0] == OK)).any():
        reasons.append(
            "the model cannot recompute some stored quantities, which were only reweighted"
        )
    because = f" Among the reasons: {'; '.join(reasons)}." if reasons else ""
    summary = (
        f"{short.sum():,} of {len(trials):,} perturbations could not be judged reliably, and "
        f"their true distances may be larger.{because} {refitter.remedy}"
    )
    return (summary, *study.notes)
