"""Data whose observations cannot be left out one by one."""

from collections.abc import Callable, Container, Iterator

import numpy as np

from raobust.distributions.families import FAMILIES
from raobust.errors import UnsupportedError
from raobust.model.fit import LoadedFit
from raobust.model.outcomes import Outcome
from raobust.model.potential_outcomes import PotentialOutcome
from raobust.model.target import spread_rows, take

_PROBED_DRAWS = 32


def separable_outcomes(fit: LoadedFit, note: Callable[[str], None]) -> list[Outcome]:
    """The outcomes that have a term for each observation. The others are noted."""
    outcomes = fit.require_outcomes().values()
    reasons = [
        f"The observations of {each.name} share one term of the likelihood, so they cannot be "
        "left out one by one. Write the likelihood with a term for each."
        for each in outcomes
        if each.whole
    ]
    if len(reasons) == len(outcomes):
        raise UnsupportedError(" ".join(reasons))
    for reason in reasons:
        note(reason)
    return [each for each in outcomes if not each.whole]


def unquestioned_data(fit: LoadedFit, excused: Container[str] = ()) -> str:
    """A clause for verdicts on the parts of the likelihood that no deletion reaches."""
    found = {
        name: f"{name}, whose observations share one term of the likelihood"
        for name, each in fit.outcomes.items()
        if each.whole
    }
    held = [x.potentials for x in fit.outcomes.values() if isinstance(x, PotentialOutcome)]
    some = take(fit.free, spread_rows(fit.n, _PROBED_DRAWS))
    for name, site in fit.sites.items():
        if (
            site.role != "factor"
            or site.inside
            or any(name in each for each in held)
            or _is_bookkeeping(fit, name)
        ):
            continue
        # One that is constant at the draws only marks out the support.
        if np.ptp(fit.backend.log_terms(name, some), axis=0).any():
            found[name] = (
                f"the potential or factor {name} (if it holds data, pass its pointwise terms as "
                "log_likelihood=)"
            )
    for name in _censored_values(fit):
        found[name] = f"{name}, whose bounds make it censored data"
    parts = [words for name, words in found.items() if name not in excused]
    return f"nothing could be left out of {', or of '.join(parts)}" if parts else ""


def _censored_values(fit: LoadedFit) -> Iterator[str]:
    """Variables that nothing depends on, and that inform their parents by being kept in bounds."""
    read = frozenset().union(*(site.parents for site in fit.sites.values()))
    for name, (lower, upper) in fit.bounds.items() if fit.backend.complete else ():
        site = fit.sites.get(name)
        if site is None or site.role != "free" or not site.parents or name in read:
            continue
        support = FAMILIES[site.family].support if site.family else None
        least, most = support if isinstance(support, tuple) else (-np.inf, np.inf)
        if np.any(lower > least) or np.any(upper < most):
            yield name


def _is_bookkeeping(fit: LoadedFit, name: str) -> bool:
    """Whether it is part of one variable's own density: a Jacobian, or an unwrapped angle's."""
    base, _, suffix = name.rpartition("_")
    return {"jacobian": base, "factor": f"{base}_unwrapped"}.get(suffix) in fit.sites
