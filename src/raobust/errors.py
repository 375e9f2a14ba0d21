"""The errors that a user can cause."""

import difflib
import re
from collections.abc import Iterable
from importlib import metadata
from importlib.util import find_spec

_NAMES_LISTED = 8

OLDEST = {
    "pymc": "6.4",
    "bambi": "0.21",
    "numpyro": "0.22",
    "jax": "0.8",
    "zarr": "3.0.8",
    "cmdstanpy": "1.3",
}
"""Users often have these before raobust, where the bounds of its extras never reach them."""


class RaobustError(Exception):
    """Bad input or a missing ingredient. The message names the cause and the fix."""


class UnsupportedError(RaobustError):
    """A sound request that this fit cannot answer. An audit notes it and carries on."""


def unknown_name(kind: str, name: object, known: Iterable[object]) -> RaobustError:
    """The error for a name that is not among `known`, suggesting the nearest one."""
    names = [str(each) for each in known]
    by_lower_case = {each.lower(): each for each in names}
    nearest = difflib.get_close_matches(str(name).lower()[:200], by_lower_case, n=1)
    message = f"Unknown {kind} {str(name)[:200]!r}."
    if nearest:
        return RaobustError(f"{message} Did you mean {by_lower_case[nearest[0]]!r}?")
    if not names:
        return RaobustError(f"{message} There are none to choose from.")
    more = f", and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return RaobustError(f"{message} Choose from: {', '.join(names[:_NAMES_LISTED])}{more}.")


def require(package: str, purpose: str) -> None:
    """Raise unless an optional package is installed, and new enough."""
    if find_spec(package) is None:
        raise RaobustError(f"{purpose} needs {package}. Run: pip install {package}")
    try:
        oldest, found = OLDEST[package], metadata.version(package)
    except (KeyError, metadata.PackageNotFoundError):
        return
    if _release(found) < _release(oldest):
        python = " (on Python 3.12 or later)" if package in ("pymc", "bambi") else ""
        raise RaobustError(
            f"{purpose} needs {package} {oldest} or later, but {found} is installed. Run: "
            f'pip install "{package}>={oldest}"{python}. Draws from any version can be read from '
            "a netCDF file, with their priors declared."
        )


def _release(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"[0-9]+", version)[:3]]
