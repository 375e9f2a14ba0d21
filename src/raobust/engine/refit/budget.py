"""How much refitting one call may do."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf, prod
from numbers import Integral

from raobust.errors import RaobustError
from raobust.model.fit import LoadedFit

# In gradient evaluations, of which a short refit takes about 20,000. A large model gets fewer.
_LEAST_WORK, _MOST_WORK = 1_000_000, 25_000_000
_TERMS_IN_ALL = 2 * 10**10


@dataclass(eq=False)
class Budget:
    """A number of refits if the user gave one, and otherwise work. No clock, so seeds repeat."""

    max_refits: int | None
    max_work: int
    refits: int = 0
    work: int = 0
    interrupted: bool = False
    longest_run: float = inf
    """The work at which a run under way is given up."""

    @classmethod
    def of(cls, fit: LoadedFit, max_refits: int | None) -> "Budget":
        terms = sum(prod(site.shape) for site in fit.sites.values())
        work = min(max(_TERMS_IN_ALL // max(terms, 1), _LEAST_WORK), _MOST_WORK)
        return cls(None if max_refits is None else whole_number("max_refits", max_refits), work)

    @property
    def is_spent(self) -> bool:
        """Whether another refit may not start."""
        left = (
            self.max_work - self.work if self.max_refits is None else self.max_refits - self.refits
        )
        return self.interrupted or left <= 0

    def charge(self, work: int) -> None:
        self.work += work

    @contextmanager
    def at_most(self, work: int) -> Iterator[None]:
        """Within this block, no run starts that is expected to pass so much further work.

        One that turns out to take twice as much is given up.
        """
        whole, self.max_work = self.max_work, min(self.max_work, self.work + work)
        self.longest_run = 2 * work
        try:
            yield
        finally:
            self.max_work, self.longest_run = whole, inf


def whole_number(name: str, value: object) -> int:
    """An option that counts something."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise RaobustError(f"{name} must be a whole number, 0 or more; got {value!r:.60}.")
    return int(value)
