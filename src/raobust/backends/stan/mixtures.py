"""Two densities under `log_mix` or `log_sum_exp`, as a mixture in our notation."""

from raobust.backends.stan.families import Translation, translate
from raobust.backends.stan.nodes import Expression
from raobust.backends.stan.streams import Streams
from raobust.backends.stan.summands import added, as_call, sum_of
from raobust.distributions.families import FAMILIES
from raobust.distributions.families.mixtures import as_mixture, can_mix

_MIXTURES = {("log_mix", 3), ("log_sum_exp", 2)}


def as_named_mixture(whole: Expression, streams: Streams) -> Translation | None:
    if whole.kind != "call" or (whole.head, len(whole.parts)) not in _MIXTURES:
        return None
    parts = []
    for i, each in enumerate(whole.parts[-2:]):
        summands = added(each, as_call)
        calls = [x.call for x in summands if x.call and x.sign > 0 and not x.factors]
        if len(calls) != 1 or not (streams.is_built_in(call := calls[0]) and call.is_density):
            return None
        known = translate(call.name, [call.value.text, *call.arguments], built_in=True)
        if known is None:
            return None
        weight = f"exp({sum_of([x for x in summands if not x.call]) or 0})"
        if whole.head == "log_mix":
            weight += f" * ({'1 - ' * i}({whole.parts[0].text}))"
        parts.append((weight, known.family, known.arguments))
    mixes = can_mix([FAMILIES[family] for _, family, _ in parts])
    return Translation(*as_mixture(parts)) if mixes else None
