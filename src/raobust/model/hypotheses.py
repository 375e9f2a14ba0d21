"""Hypotheses about one parameter, such as `mu = 0`, `mu > 0` or `-1 < mu < 1`."""

import re
from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from raobust.arrays import Array
from raobust.errors import RaobustError
from raobust.expressions import Binary, Call, Expression, Node, Reference, parse_tree
from raobust.expressions.scanner import excerpt

# Not part of another comparison, and not within an element's labels.
_EQUALS = re.compile(r"\[[^\]]*\]|`[^`]*`|[<>=!]=|(=)")
_FORMS = "'mu = 0', 'mu > 0', '-1 < mu < 1' or 'abs(mu) > 1'"


@dataclass(frozen=True)
class Hypothesis:
    """A point, which is the null; or a region, whose complement is the null."""

    text: str
    name: str
    low: float
    high: float
    outside: bool = False
    """Whether the region is what lies outside `low` to `high`."""

    @property
    def is_point(self) -> bool:
        return self.low == self.high

    def support(self, values: Array) -> Array:
        """Larger where values of the parameter speak more for BF10."""
        if self.is_point:
            return np.abs(values - self.low)
        return np.minimum(values - self.low, self.high - values) * (-1 if self.outside else 1)

    @property
    def compared(self) -> str:
        """What BF10 is the evidence for and against."""
        if self.is_point:
            return f"{self.name} ≠ {self.low:g} against {self.name} = {self.low:g}"
        return f"{self.text} against its complement"


def read_hypothesis(text: object, variables: Container[str]) -> Hypothesis:
    if not isinstance(text, str):
        raise RaobustError(f"A hypothesis is text, such as {_FORMS}; got {text!r:.60}.")
    return hypothesis_of(text, parse_with_equals(text, variables))


def parse_with_equals(text: str, variables: Container[str]) -> Node:
    """A lone `=` is a comparison here."""
    return parse_tree(_EQUALS.sub(lambda x: "==" if x[1] else x[0], text), variables)


def hypothesis_of(text: str, root: Node) -> Hypothesis:
    both = isinstance(root, Binary) and root.op == "and"
    parts = [_one(text.strip(), x) for x in ((root.left, root.right) if both else (root,))]  # type: ignore[union-attr]
    if not both:
        return parts[0]
    low, high = max(x.low for x in parts), min(x.high for x in parts)
    if parts[0].name != parts[1].name or any(x.outside or x.is_point for x in parts):
        raise _unreadable(text)
    if not low < high:
        raise RaobustError(f"No value satisfies {excerpt(text)}.")
    return Hypothesis(text.strip(), parts[0].name, low, high)


def _one(text: str, node: Node) -> Hypothesis:
    if not (isinstance(node, Binary) and node.op in ("==", "<", "<=", ">", ">=")):
        raise _unreadable(text)
    turned = not Expression.of(node.left).references
    subject, other = (node.right, node.left) if turned else (node.left, node.right)
    number = np.nan if Expression.of(other).references else Expression.of(other).evaluate()
    if np.ndim(number) or not np.isfinite(number):
        raise _unreadable(text)
    value, above = float(number), (">" in node.op) != turned
    match subject:
        case Reference() if node.op == "==":
            return Hypothesis(text, Expression.of(subject).text, value, value)
        case Reference():
            ends = (value, np.inf) if above else (-np.inf, value)
            return Hypothesis(text, Expression.of(subject).text, *ends)
        case Call("abs", (Reference() as inner,)) if node.op != "==" and value > 0:
            return Hypothesis(text, Expression.of(inner).text, -value, value, above)
    raise _unreadable(text)


def _unreadable(text: str) -> RaobustError:
    return RaobustError(
        f"Cannot read the hypothesis {excerpt(text)}. Compare one parameter with numbers, as in "
        f"{_FORMS}."
    )
