"""A tree to text that parses back to it."""

import re

from raobust.expressions import nodes
from raobust.expressions.nodes import Binary, Call, Node, Number, Reference, Unary
from raobust.expressions.scanner import CLOSING_QUOTES, CONSTANTS, NAME, WORDS

_PLAIN_LABEL = re.compile(r"[^\s`\"'“‘,()\[\]](?:[^,()\[\]]*[^\s,()\[\]])?")

_Written = tuple[str, int]
"""Text, and the precedence of its outermost operator."""


def write(root: Node) -> str:
    """The text of a tree, with only the brackets and quotes that it needs."""
    return nodes.fold(root, _write)[0]


def _write(node: Node, operands: list[_Written]) -> _Written:
    texts = [text for text, _ in operands]
    match node:
        case Number():
            text = "pi" if node.value == CONSTANTS["pi"] else repr(float(node.value))
            return text.removesuffix(".0"), nodes.SIGN if text[0] == "-" else nodes.ATOM
        case Reference():
            return _reference(node), nodes.ATOM
        case Unary(op="not"):
            return f"not {_bracket(operands[0], nodes.NOT)}", nodes.NOT
        case Unary():
            return f"-{_bracket(operands[0], nodes.SIGN)}", nodes.SIGN
        case Binary(op="**"):
            base, power = _bracket(operands[0], nodes.ATOM), _bracket(operands[1], nodes.SIGN)
            return f"{base}**{power}", nodes.POWER
        case Binary():
            level = nodes.PRECEDENCE[node.op]
            left = _bracket(operands[0], level + (level == nodes.COMPARISON))
            return f"{left} {node.op} {_bracket(operands[1], level + 1)}", level
        case Call():
            prefixes = [""] * len(node.args) + [f"{keyword}=" for keyword, _ in node.keywords]
            inside = ", ".join(map("".join, zip(prefixes, texts, strict=True)))
            return f"{node.name}({inside})", nodes.ATOM
    return f"[{', '.join(texts)}]", nodes.ATOM


def _bracket(written: _Written, loosest: int) -> str:
    text, level = written
    return text if level >= loosest else f"({text})"


def _reference(node: Reference) -> str:
    plain = NAME.fullmatch(node.name) and node.name not in (*WORDS, *CONSTANTS)
    name = node.name if plain else _quote(node.name)
    if node.index is None:
        return name
    labels = (label if _PLAIN_LABEL.fullmatch(label) else _quote(label) for label in node.index)
    return f"{name}[{', '.join(labels)}]"


def _quote(text: str) -> str:
    for opening, closing in CLOSING_QUOTES.items():
        if closing not in text:
            return f"{opening}{text}{closing}"
    return text
