"""A framework's model against itself, and against what its sampler stored with the draws."""

from typing import Protocol

import numpy as np
import xarray as xr

from raobust.arrays import Array, Draws
from raobust.diagnostics.model_match import Mismatch, check_finite
from raobust.errors import UnsupportedError
from raobust.model.backend import Backend
from raobust.model.target import draw_count
from raobust.model.trees import end_to_end, group

# Frameworks fold constants such as log(5) in single precision.
_TOLERANCE, _SINGLE_PRECISION_TOLERANCE = 1e-5, 1e-3
# Draws a rounding error from a bound no longer give back the sampler's coordinates.
_SHARE_OF_LP_THAT_MUST_AGREE = 0.9
# With several step methods, `lp` is recorded before the others have moved.
_OTHER_STEP_METHODS = {"accepted", "nstep_in", "scaling"}


class FrameworkModel(Backend, Protocol):
    """A backend that can ask its framework for the whole log density."""

    @property
    def samplers(self) -> tuple[str, ...]:
        """The values of `inference_library` whose `lp` is `sampler_log_density` itself."""

    @property
    def samples_in_single_precision(self) -> bool:
        """Whether the framework does so by default, however the draws were stored."""

    def own_log_density(self, free: Draws) -> Array:
        """The framework's own sum of `log_terms`, at these draws or at the first few of them."""

    def sampler_log_density(self, free: Draws, *, single: bool = False) -> Array:
        """With the Jacobian of the sampler's transforms; NaN where there is none."""


def check_records(model: FrameworkModel, tree: xr.DataTree, free: Draws, rows: Array) -> None:
    """Raise unless all agree at a few draws: `free` holds those in these `rows` of the tree."""
    count, posterior = draw_count(free), group(tree, "posterior")
    terms = np.hstack([x.reshape(count, -1) for x in check_finite(model, free)])
    size, own = np.abs(terms).sum(axis=1), model.own_log_density(free)
    gap = np.abs(terms.sum(axis=1)[: len(own)] - own)
    if np.any(gap > _TOLERANCE * (10 + size[: len(own)])):
        raise UnsupportedError(
            f"The terms read from this model miss {model.framework}'s own log density by "
            f"{np.nanmax(gap):.3g}, so they cannot be trusted. Load the draws without the model, "
            "with priors=... and log_likelihood=..."
        )
    for name in group(tree, "observed_data").keys() & group(tree, "log_likelihood").keys():
        if name not in model.sites and name not in posterior:
            raise Mismatch(f"they were fitted to {name!r}, which it does not observe")
    single = any(x.dtype == np.float32 for x in posterior.values())
    for name, ours in model.to_stored(free, [x for x in posterior if x not in free]).items():
        stored = end_to_end(posterior[name], rows)
        _check_deterministic(name, ours, stored, single or model.samples_in_single_precision)

    stats, shape = group(tree, "sample_stats"), next(iter(posterior.values())).shape[:2]
    key = next((x for x in ("potential_energy", "lp", "logp") if x in stats), None)
    discrete = any(site.discrete for site in model.sites.values() if site.role == "free")
    if key is None or stats[key].shape != shape or discrete or _OTHER_STEP_METHODS & stats.keys():
        return
    library = tree["sample_stats"].attrs.get("inference_library")
    exact = key == "potential_energy" or library in model.samplers
    # Another library, such as Stan, leaves out constants, and may transform a vector otherwise.
    if exact or not any(site.event_shape for site in model.sites.values() if site.role == "free"):
        slack = (_SINGLE_PRECISION_TOLERANCE if single else _TOLERANCE) * (1 + 0.01 * size)
        check_log_density(model, free, end_to_end(stats[key], rows), slack, exact=exact)


def check_log_density(
    model: FrameworkModel, free: Draws, stored: Array, slack: Array | float = 0, exact: bool = True
) -> None:
    """`stored` may have either sign: ArviZ and PyMC call NumPyro's potential energy `lp`."""
    ours = model.sampler_log_density(free)
    usable = np.isfinite(ours)
    if not usable.any():
        return
    both = [(ours - sign * stored)[usable] for sign in (1, -1)]
    gaps = min((np.abs(x if exact else x - np.median(x)) for x in both), key=np.median)
    if model.samples_in_single_precision:
        excess = np.median(gaps) - 1e-3 - 1e-6 * np.median(np.abs(stored))
        # Large counts lose far more than that in single precision: measure how much.
        agree = excess <= 0 or excess <= 4 * np.nanquantile(
            np.abs(model.sampler_log_density(free, single=True) - ours), 0.75
        )
    else:
        within = gaps <= np.broadcast_to(slack, ours.shape)[usable]
        agree = within.mean() >= _SHARE_OF_LP_THAT_MUST_AGREE
    if not agree:
        raise Mismatch(
            f"with its priors or its data, the log density differs by {np.median(gaps):.3g} from "
            "the sampler's own record (lp, or the potential energy)"
        )


def _check_deterministic(name: str, ours: Array, stored: Array, single: bool) -> None:
    if ours.size != stored.size:
        raise Mismatch(
            f"the draws of {name!r} have shape {stored.shape[1:]}, but it gives {ours.shape[1:]}"
        )
    ours, stored = ours.reshape(len(ours), -1), stored.reshape(len(ours), -1)
    # In single precision a difference of equal numbers is all rounding.
    largest = np.abs(ours[np.isfinite(ours)]).max(initial=0)
    absolute = _TOLERANCE + single * _SINGLE_PRECISION_TOLERANCE * largest
    close = np.isclose(ours, stored, _TOLERANCE, absolute, equal_nan=True).all(axis=1)
    if close.mean() < (0.75 if single else 1):
        raise Mismatch(f"it gives other values of {name!r} than the stored ones")
