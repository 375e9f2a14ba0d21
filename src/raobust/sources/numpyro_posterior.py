"""A perturbed posterior in unconstrained coordinates.

A target is split into a `Form`, which is compiled in, and `Numbers`, which are passed at run time.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to

from raobust.arrays import Array
from raobust.errors import RaobustError, UnsupportedError, unknown_name
from raobust.fit.model import Site, SiteChange, Target
from raobust.sources.numpyro_callbacks import Slot
from raobust.sources.numpyro_intervals import from_line, to_line
from raobust.sources.numpyro_program import Point, Reading, harmless
from raobust.sources.numpyro_tables import Table, look_up

if TYPE_CHECKING:
    from raobust.sources.numpyro_live import NumPyroModel


class Region(NamedTuple):
    """Where a changed site lives, in arrays of its shape."""

    replaced: Any
    lower: Any
    upper: Any


class Numbers(NamedTuple):
    """The part of a target that needs no new compilation."""

    weights: dict[str, Array]
    regions: dict[str, Region]
    tables: dict[str, Table]


@dataclass(frozen=True)
class Form:
    """What calls back into Python: these sites' new densities, and potentials of these inputs."""

    called: tuple[str, ...]
    potentials: tuple[tuple[str, ...], ...]


def target_numbers(sites: Mapping[str, Site], target: Target) -> Numbers:
    """Weights for every site, so that all deletions share a compilation. No tables yet."""
    numbers = Numbers({name: np.ones(site.shape) for name, site in sites.items()}, {}, {})
    for name, change in target.changes.items():
        if name not in sites:
            raise unknown_name("site", name, sites)
        numbers.weights[name] *= change.weight
        if change.log_density is not None or change.bounds is not None:
            numbers.regions[name] = _region(sites[name], change)
    return numbers


def _region(site: Site, change: SiteChange) -> Region:
    if site.event_shape or site.role == "factor" or site.family == "Categorical":
        raise UnsupportedError(
            f"{site.name!r} ({site.label}) is not a distribution that a refit can replace element "
            "by element. Fit the changed model and use rb.compare_draws."
        )
    replaced = np.full(site.shape, change.log_density is not None) & change.replaced
    if site.present is not None:
        replaced = replaced & site.present
    lower, upper = (np.full(site.shape, end, dtype=float) for end in change.bounds or site.bounds)
    if site.role == "free" and not np.all(lower < upper):
        raise RaobustError(f"The new support of {site.name!r} is empty. Check its bounds.")
    return Region(np.asarray(replaced), lower, upper)


@dataclass(frozen=True, eq=False)
class Posterior:
    """JAX functions of one point. `Numbers` may be traced."""

    model: "NumPyroModel"
    form: Form
    numbers: Numbers
    slot: Slot

    def unconstrain(self, free: Point) -> dict[str, Any]:
        """The sampler's coordinates of a point, moved inside the support where it is not."""
        return self._walk(free, constrained=True)[0]

    def constrain(self, position: Point) -> dict[str, Any]:
        """The free variables at the sampler's coordinates."""
        return self._walk(position, constrained=False)[1]

    def energy(self, position: Point) -> Any:
        """Minus the log density of the sampler's coordinates."""
        _, free, total = self._walk(position, constrained=False)
        trace = self.model.program.read(free, self._needed())
        for name, reading in trace.readings.items():
            terms, weight = self._terms(name, reading, position), self.numbers.weights[name]
            total += jnp.sum(weight * jnp.where(weight == 0, 0.0, terms))
        known = {**trace.deterministics, **{name: trace.readings[name].value for name in free}}
        for index, inputs in enumerate(self.form.potentials):
            total += self.slot.potential(index, {name: known[name] for name in inputs})
        return -total

    def _needed(self) -> dict[str, Any]:
        """Masks for the sites whose unused elements can stray out of their own support."""
        outline, needed = self.model.outline, {}
        for name, site in self.model.sites.items():
            if name in self.numbers.regions:
                needed[name] = ~self._released(name)
            elif site.role == "observed" and (
                outline.inputs[name]["value"] or outline.support_inputs(name)
            ):
                needed[name] = self.numbers.weights[name] != 0
        return needed

    def _released(self, name: str) -> Any:
        """The elements whose own density no longer counts."""
        return self.numbers.regions[name].replaced | (self.numbers.weights[name] == 0)

    def _terms(self, name: str, reading: Reading, position: Point) -> Any:
        if name in self.numbers.tables:
            new = look_up(self.numbers.tables[name], position[name].ravel())
        elif name in self.form.called:
            arguments = reading.arguments if self.model.sites[name].family else {}
            # Missing data must not reach the user's function, nor its slopes the gradient.
            value = harmless(reading.fn, reading.value, reading.present)
            new = self.slot.site_terms(name, value, arguments)
        else:
            return reading.terms
        replaced = self.numbers.regions[name].replaced & reading.present
        return jnp.where(replaced, new.reshape(replaced.shape), reading.terms)

    def _walk(self, given: Point, *, constrained: bool) -> tuple[Any, Any, Any]:
        """Both coordinates of a point and the log Jacobian between them, parents first."""
        outline = self.model.outline
        # Sites not yet reached hold a stored draw, on which no earlier support can depend.
        free = {name: x[0] for name, x in self.model.probe.items()}
        readings = self.model.program.read(free).readings
        position, log_jacobian = {}, 0.0
        for name in outline.free:
            moving = bool(outline.support_inputs(name))
            if moving:
                readings = self.model.program.read(free).readings
            reading, u = readings[name], given[name]
            if name in self.numbers.regions or (moving and not reading.fn.event_dim):
                lower, upper = self._interval(name, reading)
                u = to_line(u, lower, upper) if constrained else u
                free[name], slope = from_line(u, lower, upper)
            else:
                transform = biject_to(reading.fn.support)
                u = jnp.nan_to_num(transform.inv(u), posinf=0, neginf=0) if constrained else u
                free[name] = transform(u)
                slope = transform.log_abs_det_jacobian(u, free[name])
            position[name] = u
            log_jacobian += jnp.sum(slope)
        return position, free, log_jacobian

    def _interval(self, name: str, reading: Reading) -> tuple[Any, Any]:
        if name not in self.numbers.regions:
            return reading.lower, reading.upper
        region, released = self.numbers.regions[name], self._released(name)
        return (
            jnp.where(released | (region.lower > reading.lower), region.lower, reading.lower),
            jnp.where(released | (region.upper < reading.upper), region.upper, reading.upper),
        )
