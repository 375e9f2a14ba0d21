"""A model against what its sampler wrote down as text, with few digits and without constants."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import xarray as xr

from raobust.arrays import Array, Draws
from raobust.diagnostics.model_match import Mismatch
from raobust.model.backend import Backend
from raobust.model.target import draw_count, spread_rows, take
from raobust.model.trees import end_to_end, group

_DRAWS, _ROUNDINGS = 200, 4
_FEWEST_DIGITS, _MOST_DIGITS = 2, 9
# A step in a function, or a draw beside a bound, can make much of a last digit.
_SHARE_THAT_MUST_AGREE = 0.9


class RecordedModel(Backend, Protocol):
    """A backend whose stored quantities may be simulations."""

    def from_stored(self, posterior: Draws) -> Draws: ...

    def to_stored(self, free: Draws, names: Sequence[str], seed: int = 1) -> Draws: ...

    def sampler_log_density(self, free: Draws) -> Array:
        """With the Jacobian of the sampler's transforms; NaN where it cannot be known."""


@np.errstate(all="ignore")
def check_rounded_records(model: RecordedModel, tree: xr.DataTree, free: Draws) -> list[str]:
    """Raises `Mismatch` unless all agree to within rounding. Notes what could not be checked."""
    rows, posterior = spread_rows(draw_count(free), _DRAWS), group(tree, "posterior")
    some, rng = take(free, rows), np.random.default_rng(0)
    first = model.to_stored(take(some, slice(2)), list(posterior))
    again = model.to_stored(take(some, slice(2)), list(first), seed=2)
    names = [x for x in first if x not in free and np.array_equal(first[x], again[x], True)]
    stored = {name: end_to_end(posterior[name], rows) for name in first}
    # A generated share such as 0.86 says nothing of the digits that were written.
    errors = {name: _relative_error(x) for name, x in stored.items() if (x != x.round()).any()}
    finest = min(errors.values(), default=0.0)
    error = max((errors[name] for name in errors if name in free), default=finest)
    # The draws as other roundings might have left them. A constraint is left as it is.
    others = [
        {
            name: x
            if model.sites[name].event_shape
            else x * (1 + error * rng.choice([-1, 1], x.shape))
            for name, x in some.items()
        }
        for _ in range(_ROUNDINGS)
    ]
    ours, simulated = (model.to_stored(some, names, seed) for seed in (1, 2))
    moved = [model.to_stored(each, names) for each in others]
    for name in (x for x in names if np.array_equal(ours[x], simulated[x], True)):
        theirs = stored[name].reshape(len(rows), -1)
        own = ours[name].reshape(len(rows), -1)
        allowed = _allowance(own, [each[name].reshape(own.shape) for each in moved], error)
        same = own.shape == theirs.shape and (np.abs(own - theirs) <= allowed) | (own == theirs)
        if same is False or np.mean((same | np.isnan(theirs)).all(axis=1)) < _SHARE_THAT_MUST_AGREE:
            raise Mismatch(f"it gives other values of {name} than those stored")

    lp, total = group(tree, "sample_stats").get("lp"), model.sampler_log_density(some)
    if lp is None or np.isnan(total).all():
        why = (
            "The draws have no lp__" if lp is None else "A unit vector's lp__ cannot be recomputed"
        )
        return [f"{why}, so only a gross mismatch between them and the program would have shown."]
    theirs = end_to_end(lp, rows)
    gap = np.abs(total - theirs - np.nanmedian(total - theirs))
    allowed = _allowance(total, [model.sampler_log_density(each) for each in others], 0.0)
    allowed += 2 * max(error, _relative_error(theirs)) * np.abs(theirs).max() + 10 * error
    if np.mean(gap <= allowed) < _SHARE_THAT_MUST_AGREE:
        raise Mismatch(
            f"its log density differs from the stored lp__ by more than a constant (by up to "
            f"{np.nanmax(gap):.2g}), as it would with other data or an edited statement"
        )
    return []


def _allowance(own: Array, moved: Sequence[Array], error: float) -> Array:
    shifts = np.nan_to_num(np.abs(np.array(moved) - own), posinf=0).max(axis=0)
    return 5 * np.maximum(shifts, np.median(shifts, axis=0)) + 20 * error * (
        np.abs(own) + np.nanmean(np.abs(own), axis=0)
    )


def _relative_error(values: Array) -> float:
    """Half a unit in the last of the significant digits that these numbers show."""
    size = np.abs(values[np.isfinite(values) & (values != 0)])
    leading = size / 10 ** np.floor(np.log10(size))
    if np.array_equal(size, size.astype(np.float32)) and (size != size.round()).any():
        return float(np.finfo(np.float32).eps)
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS):
        units = leading * 10 ** (digits - 1)
        if (np.abs(units - units.round()) < 1e-5).all():
            return 5 * 10.0**-digits
    return 5 * 10.0**-_MOST_DIGITS
