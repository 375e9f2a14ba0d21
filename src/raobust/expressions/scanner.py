"""Text to numbers, names, labels and symbols."""

import re

from raobust import limits
from raobust.errors import RaobustError

NAME = re.compile(r"[^\W\d][\w.\u0300-\u036f]*")
NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?")
CONSTANTS = {"inf": float("inf"), "Inf": float("inf"), "pi": 3.141592653589793}
WORDS = ("and", "or", "not")
CLOSING_QUOTES = {"`": "`", '"': '"', "'": "'", "“": "”", "‘": "’"}

_SPACE = re.compile(r"[\s\u200b\ufeff]*")
_SYMBOL = re.compile(r"\*\*|[<>=!]=|&&|\|\||(?:and|or|not)(?![\w.\u0300-\u036f])|.|$", re.DOTALL)
# Other languages' spellings, and what a word processor makes of ours.
_SYNONYMS = {
    "^": "**",
    "&": "and",
    "&&": "and",
    "|": "or",
    "||": "or",
    "!": "not",
    "−": "-",
    "–": "-",
    "×": "*",
    "·": "*",
    "÷": "/",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
}
_SHOWN = 80


def check_text(text: object) -> str:
    """Refuse anything but text of an allowed length."""
    if not isinstance(text, str):
        raise RaobustError(f"Expected text, not {type(text).__name__}. Put it in quotes.")
    if len(text) > limits.MAX_TEXT_LENGTH:
        raise RaobustError(
            f"The text has {len(text):,} characters; the limit is {limits.MAX_TEXT_LENGTH:,}. "
            "Compute the quantity beforehand and store it with the draws."
        )
    return text


def excerpt(text: str, around: int = 0) -> str:
    """Text quoted for a message, cut to the part near one position."""
    start = max(0, min(around - _SHOWN // 2, len(text) - _SHOWN))
    end = start + _SHOWN
    return repr(("…" if start else "") + text[start:end] + ("…" if end < len(text) else ""))


class Scanner:
    """A position in a text. What a character means depends on what the parser asks for."""

    def __init__(self, text: str) -> None:
        self.text = check_text(text)
        self.position = 0
        self._advance(0)

    def error(self, problem: str) -> RaobustError:
        where = "the end" if self.peek() == "" else f"character {self.position + 1}"
        return RaobustError(
            f"Cannot read {excerpt(self.text, self.position)} at {where}: {problem}"
        )

    def peek(self) -> str:
        """The next symbol in its standard spelling; empty at the end."""
        return _SYNONYMS.get(symbol := self._symbol(), symbol)

    def accept(self, symbol: str) -> bool:
        """Step over the symbol if it comes next."""
        found = self.peek() == symbol
        if found:
            self._advance(self.position + len(self._symbol()))
        return found

    def take(self, pattern: re.Pattern[str]) -> str | None:
        """Step over a match, if there is one here, and return it."""
        match = pattern.match(self.text, self.position)
        if match is None:
            return None
        self._advance(match.end())
        return match.group()

    def quoted(self) -> str | None:
        """Step over a quoted text, if there is one here, and return what is inside."""
        closing = CLOSING_QUOTES.get(self.peek())
        end = self.text.find(closing, self.position + 1) if closing else -1
        if end < 0:
            return None
        inside = self.text[self.position + 1 : end]
        self._advance(end + 1)
        return inside

    def label(self) -> str:
        """One label of an index: quoted, or else raw text up to the next `,` or `]`."""
        start = self.position
        inside = self.quoted()
        if inside is not None and self.peek() in (",", "]"):
            return inside
        self.position = start
        # Formula terms bring their own brackets and commas: beta[poly(x, 2)[0]].
        square = curved = 0
        for end in range(start, len(self.text)):
            character = self.text[end]
            if square == 0 and (character == "]" or (character == "," and curved <= 0)):
                if end == start:
                    raise self.error("a label is missing, as in theta[A] or b[1, 2].")
                self.position = end
                return self.text[start:end].strip()
            square += (character == "[") - (character == "]")
            curved += (character == "(") - (character == ")")
        raise self.error("the index has no closing ].")

    def _symbol(self) -> str:
        match = _SYMBOL.match(self.text, self.position)
        return match.group() if match else ""

    def _advance(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        self.position = space.end() if space else position
