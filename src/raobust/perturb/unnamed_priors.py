"""Changes to a prior of a family that the notation lacks, from the model's own terms."""

from contextlib import suppress

import numpy as np

from raobust.arrays import Array, Bounds
from raobust.distributions.adapters.foreign import Foreign
from raobust.distributions.base import Density
from raobust.distributions.default_priors import default_changes
from raobust.distributions.distances.distance import check_normalised
from raobust.errors import RaobustError
from raobust.model.inputs import Input
from raobust.model.outcomes import draw_batches
from raobust.model.target import take
from raobust.perturb.changes import Change, Edit

_MOST_LEVELS = 100_000
_TAIL = 1e-12


class ModelPrior:
    """The one density that all of a site's elements have, as the model computes it."""

    def __init__(self, source: Input) -> None:
        self._source = source
        self.kind = "discrete" if source.site.discrete else "continuous"

    def terms(self, x: Array) -> Array:
        """`(len(x), elements)`, with every element at each of these values."""
        fit, site = self._source.fit, self._source.site
        parts = []
        for rows in draw_batches(len(x), int(np.prod(site.shape))):
            point = take(fit.free, np.zeros(count := len(x[rows]), int))
            point[site.name] = np.multiply.outer(x[rows], np.ones(site.shape))
            parts.append(fit.backend.log_terms(site.name, point).reshape(count, -1))
        return np.concatenate(parts)

    def logpdf(self, x: Array) -> Array:
        return self.terms(np.ravel(x))[:, 0] if x.size else x

    def support(self) -> Bounds:
        return self._source.site.bounds

    def __str__(self) -> str:
        return self._source.site.label


class Tilted:
    """A discrete prior, half of whose mass is moved as if it were the larger of two draws."""

    kind = "discrete"

    def __init__(self, base: Density, change: str) -> None:
        self._base, self._change = base, change
        self._first = float(base.ppf(_TAIL))
        levels = np.arange(self._first, min(float(base.isf(_TAIL)), self._first + _MOST_LEVELS) + 1)
        mass = base.pdf(levels)
        below = np.cumsum(mass) - mass / 2
        self._tilt = 0.5 + (below if change == "shifted up" else 1 - below)

    def logpdf(self, x: Array) -> Array:
        level = np.clip(np.nan_to_num(x - self._first), 0, len(self._tilt) - 1).astype(int)
        return self._base.logpdf(x) + np.log(self._tilt[level])

    def support(self) -> Bounds:
        return self._base.support()

    def __str__(self) -> str:
        return f"{self._base}, {self._change}"


def model_density(source: Input) -> Density | None:
    """None unless its elements are independent numbers with one proper density."""
    site = source.site
    uneven = any(map(np.ndim, site.bounds)) or site.present is not None
    if site.role != "free" or site.event_shape or site.circular or site.order or uneven:
        return None
    prior = ModelPrior(source)
    values = source.values[source.rows].reshape(len(source.rows), -1)
    with suppress(RaobustError), np.errstate(all="ignore"):
        own = source.fit.backend.log_terms(site.name, take(source.fit.free, source.rows))
        if own.size != values.size or not np.allclose(prior.logpdf(values), own.ravel()):
            return None
        check_normalised(density := Foreign(prior))
        return density
    return None


def unnamed_changes(source: Input) -> dict[str, Density]:
    """Empty unless the model gives it a density."""
    with suppress(RaobustError), np.errstate(all="ignore"):
        if (density := model_density(source)) is not None:
            if source.site.discrete:
                return {x: Foreign(Tilted(density, x)) for x in ("shifted up", "shifted down")}
            return default_changes(density)
    return {}


def rescaled_normal(source: Input) -> list[Change]:
    """Twice and half as wide, if it is a normal under any name: zero-sum, a random walk, ...

    Its log density is then quadratic along any line, and a power of it is exactly a rescaling.
    """
    fit, name = source.fit, source.site.name
    if source.site.role != "free" or source.site.discrete:
        return []
    point = take(fit.free, source.rows)
    start, step = point[name], (np.roll(point[name], 1, axis=0) - point[name]) / 3
    with np.errstate(all="ignore"):
        terms = [fit.backend.log_terms(name, {**point, name: start + i * step}) for i in range(4)]
        totals = np.reshape(terms, (4, len(start), -1)).sum(axis=-1)
        bend, twist = np.diff(totals, 2, axis=0)[0], np.diff(totals, 3, axis=0)[0]
    if not (np.all(np.abs(twist) <= -1e-5 * bend + 1e-12) and np.any(bend < -1e-10)):
        return []
    label = source.site.label
    return [
        Change(
            f"{name}: {words} prior", "prior", name, {name: Edit(k**-2)}, detail=f"{label}, {how}"
        )
        for words, k, how in (("wider", 2.0, "twice as wide"), ("narrower", 0.5, "half as wide"))
    ]
