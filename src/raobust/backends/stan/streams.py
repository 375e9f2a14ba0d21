"""What the statements of a variant share while it is written: its streams, pieces and helpers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from raobust.backends.stan.externals import Externals
from raobust.backends.stan.nodes import Function
from raobust.backends.stan.pieces import Piece
from raobust.backends.stan.summands import Call


@dataclass(eq=False)
class Streams:
    """What the rewritings of a whole program have taken up."""

    externals: Externals
    functions: Sequence[Function]
    pieces: list[Piece] = field(default_factory=list)
    count: int = 0
    doubts: int = 0
    positions: set[str] = field(default_factory=set)
    opening: list[str] = field(default_factory=list)
    helpers: dict[str, str] = field(default_factory=dict)

    def new(self) -> int:
        self.count += 1
        return self.count - 1

    def doubt(self) -> str:
        self.doubts += 1
        return f"raobust_splits({self.doubts - 1})"

    def defined(self, name: str) -> list[Function]:
        return [each for each in self.functions if each.name == name and each.body is not None]

    def is_built_in(self, call: Call | None) -> bool:
        mine = call is None or self.defined(call.function)
        return bool(call and not mine and self.externals.is_built_in(call.function))


def noted(stream: int, text: str) -> str:
    return f"if (raobust_wants({stream})) raobust_note({stream}, {text});"
