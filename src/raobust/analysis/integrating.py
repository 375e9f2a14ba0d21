"""Deletions in hierarchical models, with the freed group effects integrated out."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import log_expit, softmax

from raobust.analysis.study import Study
from raobust.analysis.trials import INTEGRATED, Trials
from raobust.arrays import Array, Draws
from raobust.errors import RaobustError
from raobust.estimators.estimates import Estimates
from raobust.estimators.pooled import Pool, pooled_estimates
from raobust.estimators.status import OK
from raobust.fit.deletions import Deletion, freed_mass
from raobust.fit.group_effects import Integrated, integrate_out
from raobust.fit.structure import GroupEffect
from raobust.fit.target import spread_rows, take
from raobust.progress import progress

# Past this many deletions, only those that plain reweighting fails on are integrated.
_ALL_UP_TO = 2000
_MOST_LOG_RATIOS = 40_000_000
_PROBED_DRAWS = 16


def integrate_effects(
    study: Study, trials: Trials, deletion: Callable[[int], Deletion], seed: int
) -> None:
    """Replace the trials' figures wherever a group effect can be integrated out accurately."""
    fit, figures = study.fit, trials.estimates
    if not fit._structure.effects or freed_mass(fit, list(fit._outcomes)).past_bound:
        return
    rows = np.arange(len(trials))
    if len(rows) > _ALL_UP_TO:
        rows = rows[figures.status[:, 0] != OK]
        rows = rows[np.argsort(-figures.distance[rows, 0])[: _MOST_LOG_RATIOS // fit._n]]
    deletions = [deletion(row) for row in rows.tolist()]
    effect = max(fit._structure.effects, key=lambda each: _freed_share(each, deletions))
    touching = [i for i, each in enumerate(deletions) if len(_owners(effect, each))]
    if not touching:
        return
    rows, deletions = rows[touching], [deletions[i] for i in touching]
    with progress(f"Integrating out {effect.site}", len(rows)) as advance:
        try:
            integrated = integrate_out(fit._model, fit._free, effect, deletions, seed)
        except RaobustError as error:
            study.note(f"The effects {effect.site} could not be integrated out: {error}")
            return
        better = study.kernel.of_log_ratios(integrated.log_ratios)
        freeing = _Freeing(study, effect.site)
        for index in np.flatnonzero(integrated.accurate):
            _adopt(trials, int(rows[index]), better, integrated, int(index), freeing)
            advance(1)
    if integrated.accurate.any():
        study.note(
            f"Where the method is 'integrated', the deleted observations' own {effect.site} was "
            "integrated out, and the joint distance is over the remaining parameters."
        )


class _Freeing:
    """Which quantities depend on which elements of an effect, and their values once those move."""

    def __init__(self, study: Study, site: str) -> None:
        self.study, self.site = study, site
        self._some = take(study.fit._free, spread_rows(study.fit._n, _PROBED_DRAWS))
        self._values, self.known = study.at(self._some)
        self._found: dict[bytes, Array] = {}

    def dependent(self, elements: Array) -> Array:
        """`(q,)`. Pushing the elements far both ways shows up thresholds as well."""
        if (key := elements.tobytes()) not in self._found:
            draws = self.study.fit._free[self.site].reshape(self.study.fit._n, -1)[:, elements]
            mean, sd = draws.mean(axis=0), draws.std(axis=0)
            pushes = np.linspace(-1, 1, len(self._values))[:, None] * (
                1 + np.arange(len(elements)) % 2
            )
            with np.errstate(all="ignore"):
                moved = [
                    self.study.at(self.moved(self._some, elements, mean + k * sd * pushes))[0]
                    for k in (3, -1e3, 1e3)
                ]
            self._found[key] = self.known & (np.array(moved) != self._values).any(axis=(0, 1))
        return self._found[key]

    def moved(self, free: Draws, elements: Array, values: Array) -> Draws:
        effect = np.array(free[self.site])
        effect.reshape(len(effect), -1)[:, elements] = values
        return {**free, self.site: effect}


def _adopt(
    trials: Trials,
    row: int,
    better: Estimates,
    integrated: Integrated,
    index: int,
    freeing: _Freeing,
) -> None:
    """The integrated weights hold only for quantities that do not depend on the freed effect."""
    one = slice(row, row + 1)
    plain = trials.estimates.take(np.array([row]))
    if better.status[index, 0] > plain.status[0, 0]:
        return
    own = freeing.dependent(integrated.touched(index))
    trials.estimates.put(one, better.take(slice(index, index + 1)))
    trials.method[row] = INTEGRATED
    trials.own_effect[row, 1:] = own
    trials.log_ratios[row] = integrated.log_ratios[:, index]
    redrawn = own & (plain.status[0, 0] != OK)
    kept = np.flatnonzero(~freeing.known | (own & ~redrawn))
    trials.estimates.put_quantities(row, kept, plain.quantities(kept))
    trials.method[row, 1 + kept] = 0
    if redrawn.any():
        columns = np.flatnonzero(redrawn)
        figures = _redrawn(integrated, index, freeing, columns)
        figures.status[:] = np.maximum(figures.status, better.status[index, 0])
        trials.estimates.put_quantities(row, columns, figures)


def _redrawn(integrated: Integrated, index: int, freeing: _Freeing, columns: Array) -> Estimates:
    """Pool each draw with a copy whose effect is drawn afresh without the deleted data."""
    study, fit = freeing.study, freeing.study.fit
    elements, fresh = integrated.touched(index), integrated.redraw(index)
    stale = fit._free[freeing.site].reshape(fit._n, -1)[:, elements]
    odds = integrated.log_conditional_ratios([index, index], [stale, fresh]).T.ravel()
    weights = np.tile(integrated.log_ratios[:, index], 2)
    pool = Pool(fit._n, softmax(log_expit(-odds)), softmax(log_expit(odds) + weights))
    values = study.at(freeing.moved(fit._free, elements, fresh))[0][:, columns]
    figures = pooled_estimates(pool, study.quantities.take(columns), values, (np.pi / 2, 0.0))
    # The two halves share their other parameters, so they are not independent.
    figures.mcse *= np.sqrt(2)
    figures.mean_mcse *= np.sqrt(2)
    return figures


def _owners(effect: GroupEffect, deletion: Deletion) -> Array:
    owners = np.concatenate([effect.owner[name][elements] for name, elements in deletion.items()])
    return owners[owners >= 0]


def _freed_share(effect: GroupEffect, deletions: Sequence[Deletion]) -> float:
    """How much of their groups' data the deletions take, in all."""
    everyone = np.concatenate(list(effect.owner.values()))
    sizes = np.bincount(everyone[everyone >= 0])
    counts = (np.bincount(_owners(effect, each), minlength=len(sizes)) for each in deletions)
    return sum(float((each / np.maximum(sizes, 1)).max(initial=0)) for each in counts)
