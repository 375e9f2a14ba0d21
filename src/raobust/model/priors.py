"""Which of a model's sites are priors, as against effects, filled-in values and noise."""

from math import prod

import numpy as np

from raobust.distributions.families import FAMILIES
from raobust.model.backend import Site
from raobust.model.fit import LoadedFit
from raobust.model.target import take

# Besides those centred at zero, the variates from which predictions are built.
_STANDARD = {
    "Uniform": {"lower": 0, "upper": 1},
    "Exponential": {"rate": 1},
    "LogNormal": {"mu": 0},
}


def prior_sites(fit: LoadedFit) -> list[Site]:
    """The top-level priors, and those inside another distribution."""
    others = fit.structure.latent | set(fit.once(prediction_noise))
    return [
        site
        for site in fit.sites.values()
        if (site.inside and site.parents == site.inside)
        or (
            site.role == "free"
            and site.name not in others
            and not (_is_filled_in(site) or stated_on(fit, site))
        )
    ]


def stated_on(fit: LoadedFit, site: Site) -> str | None:
    """For a flat site, the function of it that has a distribution instead, element for element."""
    if site.family in ("Flat", "HalfFlat") and site.role == "free":
        for each in fit.sites.values():
            size = sum(fit.free[name][0].size for name in each.inside)
            if site.name in each.inside and prod(each.shape + each.event_shape) >= size:
                return each.name
    return None


def prediction_noise(fit: LoadedFit) -> list[str]:
    """Standard variates that no data inform, and that a stored quantity adds to what they do.

    Any other variable that no data inform is an assumption, such as a cost, and so a prior.
    """
    sites, model = fit.sites, fit.backend
    informed = {name for name, site in sites.items() if site.role != "free" and not site.inside}
    if not (model.complete and informed):
        return []
    for name in reversed(list(sites)):
        informed |= sites[name].parents if name in informed else set()
    point = take(fit.free, np.array([0, fit.n - 1]))
    found = []
    for name, site in sites.items():
        if name not in informed and not site.parents and _is_standard(fit, site):
            computed = [each for each in fit.labels if each not in sites]
            before = model.to_stored(point, computed)
            after = model.to_stored({**point, name: point[name][::-1]}, computed)
            moves = any(not np.array_equal(x, after[key], True) for key, x in before.items())
            if moves or any(name in each.parents for each in sites.values()):
                found.append(name)
    return found


def _is_filled_in(site: Site) -> bool:
    return site.imputed or (site.present is not None and not site.present.any())


def _is_standard(fit: LoadedFit, site: Site) -> bool:
    if site.family is None:
        return False
    location = "mu" if site.family == "MvNormal" else FAMILIES[site.family].location
    wanted = {location: 0} if location else _STANDARD.get(site.family, {})
    arguments = fit.backend.arguments(site.name, take(fit.free, np.zeros(1, int)))
    return bool(wanted) and all(np.all(arguments[key] == x) for key, x in wanted.items())
