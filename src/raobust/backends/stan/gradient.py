"""A Stan program's log density, for the engine to sample. Stan differentiates it."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from math import prod

import numpy as np

from raobust.arrays import Array, Draws
from raobust.backends.stan.nodes import Type
from raobust.backends.stan.process import Verb
from raobust.backends.stan.readings import Reading
from raobust.backends.stan.record import Gather, Record, element_numbers
from raobust.backends.stan.swaps import NAMED_FAMILIES, swap_arrays
from raobust.errors import UnsupportedError
from raobust.model.gradient import FREE, VALUE, Compiled, Evaluate, NamedSwap, Signature, Tap


class StanGradient:
    """See `Differentiable`. A signature needs no compilation: it only says which slots to read."""

    compiles = False
    named_families: Collection[str] = NAMED_FAMILIES

    def __init__(
        self,
        record: Record,
        readings: Mapping[str, Reading],
        kinds: Mapping[str, Type],
        points: Callable[[Draws], Array],
    ) -> None:
        self._record, self._readings, self._points = record, readings, points
        self.transformed = self.always_transformed = [
            name for name, x in readings.items() if x.parameter in record.variant.constrained
        ]
        sizes = Counter(record.process.coordinates)
        self._spans = element_numbers({name: (sizes[name],) for name in kinds})
        self._size, self._coordinate = sizes.total(), np.zeros(record.probe.shape[1], int)
        for name, elements in record.elements.items():
            if name not in record.variant.constrained:
                # Stan reads an array from its first element on, and a matrix by its columns.
                in_order = elements.mT if kinds[name].storage == "matrix" else elements
                self._coordinate[in_order.ravel()] = self._spans[name]

    def unconstrain(self, free: Draws) -> Draws:
        if not self.transformed:
            return {}
        coordinates = self._record.ask(Verb.UNCONSTRAIN, self._points(free), np.empty(0))
        return {name: coordinates[:, self._coordinates(name)] for name in self.transformed}

    def compile(self, signature: Signature) -> Compiled:
        record, size = self._record, self._size
        coordinates = np.concatenate([self._coordinates(name) for name, _ in signature.shapes])
        taps = {tap: self._tap(tap) for tap in signature.taps}
        slots = np.concatenate([np.empty(0, int), *(x.slots.ravel() for x in taps.values())])
        fixed = np.concatenate([np.empty(0), *(x.fixed.ravel() for x in taps.values())])
        live, order = np.flatnonzero(slots >= 0), np.argsort(coordinates)
        terms = element_numbers({x: (prod(y.site.shape),) for x, y in self._readings.items()})
        # A branch that no probed draw took is in no site, and still counts.
        unowned = np.zeros(record.values.shape[1])
        for stream in (x for piece in record.variant.pieces for x in piece.terms):
            unowned[record.slots(stream)] = 1
        for reading in self._readings.values():
            unowned[reading.slots] = 0

        def bind(weights: Array, swaps: Mapping[NamedSwap, Array]) -> Evaluate:
            by_slot = unowned.copy()
            by_slot[record.slots(record.variant.jacobian)] = weights[-1]
            for name, reading in self._readings.items():
                own = weights[terms[name]][reading.elements]
                np.add.at(by_slot, reading.slots, own * reading.shares)
            swapped = [
                x for s, y in swaps.items() for x in swap_arrays(s, self._readings[s.site], y)
            ]

            def evaluate(x: Array, cotangent: Array | None) -> tuple[Array, Array, Array]:
                slopes = () if cotangent is None else cotangent[:, live]
                found = record.process.ask(
                    Verb.DIFFERENTIATE, x[:, order], slots[live], by_slot, slopes, *swapped
                )
                read = np.tile(fixed, (len(x), 1))
                read[:, live] = found[:, 1 + size :]
                return found[:, 0], found[:, 1 + coordinates], read

            return evaluate

        return Compiled({tap: each.slots.shape for tap, each in taps.items()}, bind)

    def _coordinates(self, name: str) -> Array:
        if name in self.transformed:
            return self._spans[self._readings[name].parameter]
        return np.ravel(self._coordinate[self._readings[name].places])

    def _tap(self, tap: Tap) -> Gather:
        (name, key), record = tap, self._record
        if (reading := self._readings.get(name)) is None:
            if name not in record.variant.variables:
                raise UnsupportedError(
                    f"A refit cannot depend on {name}. Write the change in terms of the program's "
                    "parameters or transformed parameters."
                )
            slots = record.slots(record.variant.variables[name])
            return record.gather(slots.reshape(record.process.shapes[name]))
        if key == FREE and reading.stored is not None:
            return record.gather(reading.stored)
        found = reading.value if key == VALUE else reading.arguments.get(key)
        if found is None:
            raise UnsupportedError(
                f"A refit cannot read the values of {name} ({reading.site.label})."
            )
        return found
