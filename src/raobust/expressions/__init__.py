"""Arithmetic on named variables, written as text. It is parsed, never executed."""

from raobust.expressions.expression import Expression, Lookup, parse_expression
from raobust.expressions.nodes import Binary, Call, ListOf, Node, Number, Reference, Unary
from raobust.expressions.parser import parse_tree

__all__ = [
    "Binary",
    "Call",
    "Expression",
    "ListOf",
    "Lookup",
    "Node",
    "Number",
    "Reference",
    "Unary",
    "parse_expression",
    "parse_tree",
]
