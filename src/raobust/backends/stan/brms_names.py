"""Which of its program's numbers a brms fit shows under each of its own names.

brms renames what it keeps, and by default drops the standardised effects and Cholesky factors. The
pairing goes by its conventions, and the check against `lp__` refuses a wrong one.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
import xarray as xr

from raobust.arrays import Array, Draws
from raobust.backends.stan.program import Source
from raobust.backends.stan.record import element_numbers

_COEFFICIENTS = re.compile(r"(sd)?b(s|sp)?(_\w+)?")
_NUMBERED = ("sds", "s", "simo", "sdgp", "lscale", "zgp", "df", "meanme", "sdme")
_EFFECTS = re.compile(r"r_(\d+)(_\w+)?_(\d+)")
_INTERNAL = re.compile(r"(z|L)_\d+|zs_\w+|[JZ]_\d\w*")
_SMOOTH = re.compile(r"z(s\w*)_(\d+)")


class BrmsNames:
    """It pairs nothing for another program, or for draws that have the program's own names."""

    def __init__(
        self, source: Source, shapes: Mapping[str, tuple[int, ...]], posterior: xr.Dataset
    ) -> None:
        self.columns = element_numbers(dict(shapes), "F")
        """For each variable of the program, where Stan writes its elements."""
        self.aliases: dict[str, Array] = {}
        """The same for the fit's variables that the program does not have."""
        self.levels: dict[str, tuple[str, Array]] = {}
        """By the number in `J_1`, a grouping factor's name and levels."""
        self.is_brms = "prior_only" in source.data
        self._data, self._factors = source.data, dict[str, list[str]]()
        self._left = {str(x): y for x, y in posterior.data_vars.items() if x not in shapes}
        if self.is_brms:
            missing = [name for name in shapes if name not in posterior]
            self._pair_coefficients(missing)
            for kind in _NUMBERED:
                self._pair_in_order(kind, missing)
            self._pair_group_effects(missing)

    def site_names(self, parameter: str) -> list[str] | str:
        """A name for each element if brms has those, and otherwise one for the whole."""
        own = self.columns[parameter]
        single = {int(at): name for name, at in self.aliases.items() if not at.ndim}
        if own.size and all(at in single for at in own.flat):
            return [single[at] for at in own.flat]
        kind, _, number = parameter.partition("_")
        if kind == "L" and number in self.levels:
            return f"cor_{self.levels[number][0]}"
        return next((x for x, at in self.aliases.items() if np.array_equal(at, own)), parameter)

    def is_internal(self, name: str) -> bool:
        """Whether the fit shows what this parameter or index stands for under other names."""
        return bool(self.aliases and _INTERNAL.fullmatch(name))

    def indices(self) -> Iterator[tuple[str, Array]]:
        """Each grouping factor's name, and the level of every observation."""
        for key, index in self._data.items():
            if (match := re.fullmatch(r"J_(\d+)(_\D\w*)?", key)) and match[1] in self.levels:
                name, levels = self.levels[match[1]]
                yield name, levels[index - 1]

    def draws_of(self, posterior: Draws, name: str) -> Array | None:
        """Of one of the program's variables; None if the fit does not tell."""
        if name in posterior:
            return np.asarray(posterior[name], dtype=float)
        if name in self.columns and (found := self._collected(posterior, name)) is not None:
            return found
        with suppress(LookupError, ValueError):
            return self._restored(posterior, name)
        return None

    def _take(self, name: str, columns: Array) -> None:
        self.aliases[name] = np.asarray(columns)
        del self._left[name]

    def _pair_coefficients(self, missing: list[str]) -> None:
        """`b_sigma_x` belongs to `b_sigma` if there is one, and so the longest name goes first."""
        for vector in sorted(filter(_COEFFICIENTS.fullmatch, missing), key=len, reverse=True):
            names = [x for x, y in self._left.items() if x.startswith(f"{vector}_") and y.ndim == 2]
            if self.columns[vector].shape == (len(names),):
                for name, at in zip(names, self.columns[vector], strict=True):
                    self._take(name, at)

    def _pair_in_order(self, kind: str, missing: list[str]) -> None:
        own = [self.columns[x].ravel("F") for x in missing if x.startswith(f"{kind}_")]
        shapes = {x: y.shape[2:] for x, y in self._left.items() if x.startswith(f"{kind}_")}
        places = element_numbers(shapes, "F")
        if own and sum(map(len, own)) == sum(x.size for x in places.values()):
            for name, at in places.items():
                self._take(name, np.concatenate(own)[at])

    def _pair_group_effects(self, missing: list[str]) -> None:
        """The columns of `r_group__sigma[level, term]` come in the order of `r_1_sigma_2`."""
        vectors = [match for name in missing if (match := _EFFECTS.fullmatch(name))]
        shown = {x: y for x, y in self._left.items() if x.startswith("r_") and y.ndim == 4}
        if len(vectors) != sum(x.shape[3] for x in shown.values()):
            return
        terms: dict[str, list[str]] = {}
        for name, array in shown.items():
            levels, labels = (array[dim].to_numpy() for dim in array.dims[2:])
            own, vectors = vectors[: len(labels)], vectors[len(labels) :]
            if any(self.columns[x[0]].shape != levels.shape for x in own):
                return
            self._take(name, np.column_stack([self.columns[x[0]] for x in own]))
            for match, label in zip(own, labels, strict=True):
                number, prefix = match[1], match[2] or ""
                group = name[2:].removesuffix(f"_{prefix}" if prefix else "")
                self.levels[number] = group, levels
                self._factors.setdefault(number, []).append(match[0])
                terms.setdefault(number, []).append(f"{prefix}_{label}".removeprefix("_"))
        for number, each in terms.items():
            pairs = [f"{each[j]}__{each[k]}" for k in range(len(each)) for j in range(k)]
            for kind, endings in (("sd", each), ("cor", pairs)):
                names = [f"{kind}_{self.levels[number][0]}__{ending}" for ending in endings]
                columns = self.columns.get(f"{kind}_{number}", np.empty(0))
                if columns.shape == (len(names),) and set(names) <= self._left.keys():
                    for name, at in zip(names, columns, strict=True):
                        self._take(name, at)

    def _collected(self, posterior: Draws, name: str) -> Array | None:
        own, parts, places = self.columns[name], [], []
        for alias, at in self.aliases.items():
            inside = np.isin(at, own)
            if inside.any():
                parts.append(np.reshape(posterior[alias], (-1, at.size))[:, inside.ravel()])
                places.append(at[inside])
        if not parts or sum(map(len, places)) != own.size:
            return None
        return np.hstack(parts)[:, np.argsort(np.concatenate(places))[own - own.min()]]

    def _restored(self, posterior: Draws, name: str) -> Array | None:
        def known(other: str) -> Array:
            if (found := self.draws_of(posterior, other)) is None:
                raise LookupError(other)
            return found

        kind, _, number = name.partition("_")
        if smooth := _SMOOTH.fullmatch(name):
            return known(name[1:]) / known(f"sd{smooth[1]}")[:, [int(smooth[2]) - 1]]
        if kind == "L" and number in self._factors:
            below, size = known(f"cor_{number}"), len(self._factors[number])
            matrix = np.tile(np.eye(size), (len(below), 1, 1))
            matrix[:, *np.tril_indices(size, -1)] = below
            # Rounding can make a correlation exactly 1.
            return np.linalg.cholesky(matrix + 1e-12 * np.eye(size))
        if kind == "z" and number in self._factors:
            effects = np.stack([known(each) for each in self._factors[number]], axis=1)
            scaled = effects / known(f"sd_{number}")[..., None]
            correlated = f"L_{number}" in self.columns
            return np.linalg.solve(known(f"L_{number}"), scaled) if correlated else scaled
        return None
