"""How far stored draws may lie from those that the sampler made."""

import numpy as np

from raobust.arrays import Array, Draws
from raobust.distributions.base import Density
from raobust.model.backend import Backend

# CmdStan writes six significant digits unless told otherwise; float32 is finer.
_USUAL_DIGITS, _FEWEST_DIGITS = 6, 3
_SINGLE = np.finfo(np.float32)


def rounding_error(values: Array) -> Array:
    """Half a unit in each value's last place, for the digits or decimals that all of them keep."""
    size = np.abs(np.where(np.isfinite(values), values, 0.0))
    error = size * 5 * 10.0**-_USUAL_DIGITS
    if (size == size.round()).all() and size.max(initial=0) < 10**_FEWEST_DIGITS:
        return error
    with np.errstate(all="ignore"):
        leading = np.where(size > 0, 10 ** (np.floor(np.log10(size)) + 1), 0.0)
        for scale in (leading, 1.0):
            for digits in range(_FEWEST_DIGITS, _USUAL_DIGITS):
                unit = scale * 10.0**-digits
                units = np.where(size > 0, size / unit, 0.0)
                if (np.abs(units - units.round()) <= 1e-7 * units).all():
                    error = np.maximum(error, unit / 2)
                    break
    return error


@np.errstate(all="ignore")
def off_the_bounds(values: Array, prior: Density) -> Array:
    """`(n, ...)` draws, those rounded onto a bound spread by the prior as far as the next value.

    On a logarithmic scale they would otherwise lie far out in a tail.
    """
    for bound, upper in zip(prior.support(), (False, True), strict=True):
        gap = np.abs(values - bound)
        nearest = np.min(gap, axis=0, initial=np.inf, where=gap > gap.min(axis=0))
        # Loading may have moved them inside, by the least step of single precision.
        stuck = (gap <= _SINGLE.tiny + _SINGLE.eps * np.abs(bound)) & (gap < nearest)
        if (stuck := stuck & (nearest < np.inf)).any():
            share = np.random.default_rng(0).random(values.shape)
            step = -nearest if upper else nearest
            tail, back = (prior.sf, prior.isf) if upper else (prior.cdf, prior.ppf)
            moved = back(share * tail(bound + step)) if prior.proper else bound + share * step
            values = np.where(stuck & (np.abs(moved - bound) > gap), moved, values)
    return values


def jittered(model: Backend, free: Draws) -> Draws:
    """The draws as another rounding might have left them."""
    rng = np.random.default_rng(0)
    fixed = {name for name, site in model.sites.items() if site.discrete or site.event_shape}

    def moved(x: Array) -> Array:
        # Never across 0, where scales end.
        return x + np.minimum(rounding_error(x), np.abs(x) / 2) * rng.choice([-1, 1], x.shape)

    return {name: x if name in fixed else moved(x) for name, x in free.items()}
