"""Distances from two sets of draws: the baseline's and the perturbed posterior's.

Each pooled draw carries a share of either posterior's mass. Where the ratio of the densities is
known the shares follow from it, and are bounded. Where it is not, a draw counts for its own side.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from raobust.arrays import Array
from raobust.estimators import batches, ranks
from raobust.estimators.chord import Chord
from raobust.estimators.estimates import Estimates
from raobust.estimators.means import baseline_means, weighted_means
from raobust.estimators.quantities import Quantities, wrap
from raobust.estimators.status import OK, UNRELIABLE
from raobust.estimators.weights import Rows

_LARGEST_LOG_RATIO = 1e6


@dataclass(frozen=True, eq=False)
class Pool:
    """The baseline's draws followed by the others, with each one's share of either posterior."""

    baseline_size: int
    old: Array
    new: Array

    @classmethod
    def from_log_ratios(cls, at_baseline: Array, at_refit: Array) -> "Pool":
        """Solve for the ratio of normalisers by reverse logistic regression (Geyer, 1994)."""
        log_ratios = np.r_[at_baseline, at_refit]
        finite = log_ratios[np.isfinite(log_ratios)]
        log_ratios = np.clip(
            log_ratios - (np.median(finite) if finite.size else 0),
            -_LARGEST_LOG_RATIO,
            _LARGEST_LOG_RATIO,
        )
        reach = _LARGEST_LOG_RATIO + 100
        offset = brentq(lambda c: expit(log_ratios + c).sum() - len(at_refit), -reach, reach)
        from_refit = expit(log_ratios + offset)
        return cls(len(at_baseline), (1 - from_refit) / len(at_baseline), from_refit / len(at_refit))

    @classmethod
    def from_labels(cls, baseline_size: int, other_size: int) -> "Pool":
        """Two samples and nothing else."""
        other = np.arange(baseline_size + other_size) >= baseline_size
        return cls(baseline_size, ~other / baseline_size, other / other_size)

    def variance(self, influence: Array) -> Array:
        """Of the sum of `(..., pooled draws)` terms: two independent, autocorrelated runs."""
        runs = np.split(influence, [self.baseline_size], axis=-1)
        first, second = ((batches.standard_error(run) * run.shape[-1]) ** 2 for run in runs)
        return first + second


def pooled_joint(pool: Pool) -> tuple[float, float]:
    """`cos d = Σ√(p(1−p)) / √(n₀n₁)`, taken as a chord to keep its digits, and its error."""
    gaps = (np.sqrt(pool.old) - np.sqrt(pool.new)) ** 2
    # The fitted normaliser moves with the draws too: take that part out of each draw's effect.
    from_refit = pool.new * (len(pool.new) - pool.baseline_size)
    information = (from_refit * (1 - from_refit)).sum()
    drift = -(np.sqrt(pool.old * pool.new) * (1 - 2 * from_refit)).sum()
    overlap = -2 * np.sqrt(pool.old * pool.new)
    influence = overlap - from_refit * (drift / information if information > 0 else 0)
    distance, mcse = Chord(gaps.sum(), np.array(0.0), pool.variance(influence)).distance()
    return float(distance), float(mcse)


def pooled_chord(pool: Pool, values: Array) -> Chord:
    """The squared chord between one quantity's two marginals, from its pooled values."""
    fine = ranks.RankBins.of(values[None]).index[0].astype(np.intp)
    coarse = fine // ranks.FINE_PER_COARSE
    chord = _binned(pool, coarse).or_finer(_binned(pool, fine))
    if not (fine % ranks.FINE_PER_COARSE).any():  # a few distinct values: merge none
        return chord
    # Two samples are noisier than one reweighted, so a faint signal gets coarser bins still.
    return _binned(pool, coarse // ranks.FINE_PER_COARSE).or_finer(chord)


def pooled_marginals(pool: Pool, pooled: Quantities) -> tuple[Array, Array]:
    """Distances and errors, each `(q,)`."""
    figures = [
        (np.nan, np.nan) if np.isnan(values).any() else pooled_chord(pool, values).distance()
        for values in pooled.sortable
    ]
    distance, mcse = np.array(figures, dtype=float).reshape(-1, 2).T
    return distance, mcse


def pooled_estimates(
    pool: Pool, baseline: Quantities, other: Array, joint: tuple[float, float]
) -> Estimates:
    """Every figure for one perturbation, given the quantities' `other` draws, `(n₁, q)`."""
    pooled = baseline.at(np.concatenate([baseline.values, other]))
    marginal, marginal_mcse = pooled_marginals(pool, pooled)
    if joint[0] > 0:  # a marginal inherits its share of the normaliser's error
        marginal_mcse = np.maximum(marginal_mcse, joint[1] * np.minimum(marginal / joint[0], 1))
    v = (pool.new * len(pool.new) - 1)[None]
    mean, mean_mcse, _ = weighted_means(pooled, Rows(v), Rows(v * v))
    own, own_mcse = baseline_means(baseline.at(other))
    # The pooled error counts the contrast between the two runs as autocorrelation.
    better = own_mcse < mean_mcse
    mean, mean_mcse = np.where(better, own, mean), np.where(better, own_mcse, mean_mcse)
    change = mean - baseline.centre
    distance = np.r_[joint[0], np.where(marginal > joint[0], joint[0], marginal)][None]
    return Estimates(
        distance=distance,
        mcse=np.r_[joint[1], marginal_mcse][None],
        status=np.where(np.isnan(distance), UNRELIABLE, OK).astype(np.int8),
        pareto_k=np.array([np.nan]),
        effective=np.array([float(len(other))]),
        mean=mean,
        mean_mcse=mean_mcse,
        shift=baseline.in_sds(np.where(baseline.circular, wrap(change), change)),
    )


def _binned(pool: Pool, index: Array) -> Chord:
    size = index.max() + 1
    old, new = (np.bincount(index, mass, size) for mass in (pool.old, pool.new))
    squared = ((np.sqrt(old) - np.sqrt(new)) ** 2).sum()

    # Half a draw's mass keeps the slopes finite in bins that one side never visited.
    floor = 0.5 / len(index)
    ratio = np.sqrt((new + floor) / (old + floor))
    influence = pool.old * (1 - ratio[index]) + pool.new * (1 - 1 / ratio[index])

    # A noisy bin shortens √(PQ) by √(PQ)·Var(log P/Q) / 8 on average.
    contrast = pool.old / (old + floor)[index] - pool.new / (new + floor)[index]
    log_ratio_variance = np.zeros(size)
    for run in np.split(np.arange(len(index)), [pool.baseline_size]):
        grouped = batches.split(run)
        count = len(grouped)
        cells = index[grouped] + size * np.arange(count)[:, None]
        sums = np.bincount(cells.ravel(), contrast[grouped].ravel(), count * size)
        log_ratio_variance += count * sums.reshape(count, size).var(axis=0, ddof=1)
    terms = np.sqrt(old * new) * log_ratio_variance / 4
    noise = terms.sum()
    bins = max(np.count_nonzero(old + new) - 1, 1)
    # Such bins hide some overlap too.
    hidden = np.sqrt((old + new) * floor)[old * new == 0].sum() / 2
    variance = np.maximum(pool.variance(influence), 2 * noise**2 / bins) + hidden**2
    return Chord(squared, noise, variance)
