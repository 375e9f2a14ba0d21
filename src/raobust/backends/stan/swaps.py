"""A swap to a named family, as the arrays that swaps.hpp reads."""

from collections.abc import Iterator

import numpy as np

from raobust.arrays import Array
from raobust.backends.stan.readings import Reading
from raobust.model.gradient import NamedSwap

NAMED_FAMILIES = ("Normal", "StudentT", "Laplace", "NegativeBinomial", "BetaBinomial")


def swap_arrays(swap: NamedSwap, reading: Reading, numbers: Array) -> Iterator[Array]:
    """One for each weight that some terms share. `numbers` are as `Compiled.bind` takes them."""
    weights, *lines = numbers.reshape(len(numbers), -1)
    zeros = np.zeros(len(weights))
    sources = [(reading.value, 1), *((reading.arguments.get(x), n) for x, n in swap.sources)]
    columns = []
    for (source, power), intercept, slope in zip(
        sources, [zeros, *lines[::2]], [zeros + 1, *lines[1::2]], strict=True
    ):
        slots = zeros - 1
        if source is not None:
            slots = source.slots.ravel()
            intercept = intercept + slope * np.where(slots < 0, source.fixed.ravel() ** power, 0)
        columns.append((power, np.array([slots, intercept, slope])))
    for weight in np.unique(weights[weights != 0]):
        chosen = weights == weight
        heading = [NAMED_FAMILIES.index(swap.family), weight, chosen.sum()]
        yield np.concatenate([heading, *(np.r_[n, x[:, chosen].ravel()] for n, x in columns)])
