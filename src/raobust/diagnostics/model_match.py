"""Refuse a model that does not belong to the draws, whatever its framework."""

from dataclasses import replace

import numpy as np
import xarray as xr

from raobust.arrays import Array, Draws
from raobust.diagnostics.stein import unbalanced_variable
from raobust.errors import RaobustError, UnsupportedError
from raobust.model.backend import Backend, Site
from raobust.model.rounding import jittered, rounding_error
from raobust.model.target import draw_count, spread_rows, take
from raobust.model.trees import coords_of, end_to_end, group

_DRAWS = 400
_COMPARED_DRAWS = 24


def check_model_match(model: Backend, tree: xr.DataTree, free: Draws) -> None:
    """Raise unless the draws could have come from this complete model.

    Passing is no proof: without a stored log-likelihood, only a gross mismatch shows.
    """
    some = take(free, spread_rows(draw_count(free), _DRAWS))
    check_observed_data(model, tree, take(some, slice(1)))
    check_finite(model, some)
    check_log_likelihood(model, tree, free)
    suspect = unbalanced_variable(model, some)
    if suspect is not None:
        raise Mismatch(
            f"its posterior for {suspect!r} lies well away from the draws (the score test fails), "
            "as it would with other data, other priors, a poor approximation or a failed sampler"
        )


def check_finite(model: Backend, free: Draws) -> list[Array]:
    """Every site's terms, once they are seen to be finite."""
    if not all(np.isfinite(x).all() for x in free.values()):
        raise RaobustError("The draws hold NaN or infinite values. Sample the model again.")
    terms = {name: model.log_terms(name, free) for name in model.sites}
    for name, each in terms.items():
        if not np.isfinite(each).all():
            raise Mismatch(f"the log density of {name!r} is not finite at some of the draws")
    return list(terms.values())


def check_log_likelihood(model: Backend, tree: xr.DataTree, free: Draws) -> None:
    """Raise if the model and a stored log-likelihood differ by more than constants and rounding."""
    stored = group(tree, "log_likelihood")
    # What PyMC computed from the same model in double precision drops no constant.
    own_draws = model.framework in ("PyMC", "Bambi") and all(
        x.dtype != np.float32 for x in group(tree, "posterior").values()
    )
    count = draw_count(free)
    rows = spread_rows(count, _COMPARED_DRAWS)
    some = take(free, rows)
    for name, site in model.sites.items():
        array = stored.get(name)
        if site.role != "observed" or array is None:
            continue
        if array.sizes["chain"] * array.sizes["draw"] != count:
            raise RaobustError(
                f"The log_likelihood of {name!r} and the posterior differ in their number of "
                "draws. Thin or slice both alike."
            )
        theirs = end_to_end(_like_site(array, site), rows)
        ours, theirs = _same_layout(site, model.log_terms(name, some), theirs)
        moved, _ = _same_layout(site, model.log_terms(name, jittered(model, some)), theirs)
        with np.errstate(invalid="ignore"):
            rounding = np.nan_to_num(np.abs(moved - ours), posinf=0).max(axis=0)
            rounding = rounding + rounding_error(theirs).max(axis=0) / 5
            allowed = 10 * rounding + 0.02 * theirs.std(axis=0) + 1e-4 * (10 + np.abs(theirs))
            gap = np.abs(ours - theirs - np.median(ours - theirs, axis=0))
            if tree["log_likelihood"].attrs.get("inference_library") == "pymc" and own_draws:
                gap, allowed = np.abs(ours - theirs), 10 * rounding + 1e-5 * (1 + np.abs(theirs))
            wrong = (gap > allowed) | (np.isfinite(theirs) & ~np.isfinite(ours))
        if wrong.any():
            raise Mismatch(
                f"its log-likelihood of {name!r} differs from the stored one by up to "
                f"{np.abs(ours - theirs)[wrong].max():.3g}"
            )


class Mismatch(RaobustError):
    """The model is not the one that was sampled."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"The model does not belong to these draws: {reason}. "
            "Pass the model, priors and data that produced the fit (undo any pm.set_data), or fit "
            "this model again."
        )
        self.reason = reason


def _like_site(array: xr.DataArray, site: Site) -> xr.DataArray:
    if coords_of(array).keys() == site.coords.keys():
        return array.transpose(..., *site.coords)
    return array


def _same_layout(site: Site, ours: Array, theirs: Array) -> tuple[Array, Array]:
    """Both as `(n, observations)`. Either may have summed over trailing axes."""
    count = len(ours)
    if site.present is not None:
        present = np.broadcast_to(site.present, site.shape)
        if theirs.shape == ours.shape:
            theirs = np.where(present, theirs, 0.0)
        elif theirs.shape[1:] == (present.sum(),):
            ours = ours[:, present]
    shared = min(ours.shape, theirs.shape, key=len)
    if ours.shape[: len(shared)] == theirs.shape[: len(shared)]:
        ours, theirs = (x.reshape(*shared, -1).sum(axis=-1) for x in (ours, theirs))
    if ours.size != theirs.size:
        raise Mismatch(
            f"it has {ours.size // count} observations of {site.name!r} and the stored "
            f"log_likelihood has {theirs.size // count}"
        )
    return ours.reshape(count, -1), theirs.reshape(count, -1)


def check_observed_data(model: Backend, tree: xr.DataTree, one: Draws) -> None:
    """Raise if the model's outcomes are not those that were stored with the draws."""
    for name, array in group(tree, "observed_data").items():
        site = model.sites.get(name)
        if site is None or site.role != "observed" or array.dtype.kind not in "biuf":
            continue
        try:
            ours = model.value(name, one)[0]
        except UnsupportedError:
            continue
        theirs = np.asarray(_like_site(array, site), dtype=float)
        if site.present is not None and theirs.shape == (np.sum(site.present),) != ours.shape:
            ours, site = ours[site.present], replace(site, present=None)
        if ours.size == theirs.size:
            theirs = theirs.reshape(ours.shape)
            # Data may be computed in float32, where a value near 0 keeps few digits.
            scale = np.abs(theirs[np.isfinite(theirs)]).mean() if np.isfinite(theirs).any() else 0
            differs = ~np.isclose(ours, theirs, 1e-5, 1e-6 * scale) & ~np.isnan(theirs)
            if site.present is not None:
                differs &= site.present[(..., *[None] * len(site.event_shape))]
            if differs.any():
                raise Mismatch(
                    f"{differs.sum()} of its values of {name!r} differ from observed_data"
                )
        elif site.present is None and ours.ndim == theirs.ndim:
            raise Mismatch(f"its {name!r} has shape {ours.shape}, but observed_data {theirs.shape}")
