"""What every estimator returns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from raobust.arrays import Array


@dataclass(eq=False)
class Estimates:
    """Figures for `m` perturbations and `q` quantities.

    In the `(m, 1 + q)` arrays column 0 is the joint posterior. `mean` holds a quantile for the
    quantities that ask for one.
    """

    distance: Array  # (m, 1 + q)
    mcse: Array  # (m, 1 + q)
    status: Array  # (m, 1 + q)
    pareto_k: Array  # (m,)
    effective: Array  # (m,)
    mean: Array  # (m, q)
    mean_mcse: Array  # (m, q)
    shift: Array  # (m, q)

    def __len__(self) -> int:
        return len(self.distance)

    def take(self, rows: Array | slice) -> "Estimates":
        """The figures of some perturbations."""
        return Estimates(*(getattr(self, field.name)[rows] for field in fields(self)))

    def put(self, rows: Array | slice, other: "Estimates") -> None:
        """Overwrite the figures of some perturbations."""
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)

    def quantities(self, columns: Array) -> "Estimates":
        """The figures of the joint posterior and of some quantities."""
        with_joint = np.r_[0, 1 + columns]
        return Estimates(
            *(each[:, with_joint] for each in (self.distance, self.mcse, self.status)),
            self.pareto_k,
            self.effective,
            *(each[:, columns] for each in (self.mean, self.mean_mcse, self.shift)),
        )

    def put_quantities(self, row: int, columns: Array, other: "Estimates") -> None:
        """Overwrite some quantities of one perturbation with all of `other`'s."""
        for name in ("distance", "mcse", "status"):
            getattr(self, name)[row, 1 + columns] = getattr(other, name)[0, 1:]
        for name in ("mean", "mean_mcse", "shift"):
            getattr(self, name)[row, columns] = getattr(other, name)[0]


def stack(parts: Sequence[Estimates]) -> Estimates:
    """Several sets of perturbations as one."""
    return Estimates(
        *(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Estimates))
    )
