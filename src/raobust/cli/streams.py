"""Results go to standard output, and everything else to standard error."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

_STDOUT, _STDERR = 1, 2


def say(text: str) -> None:
    _print(text, sys.stdout)


def warn(text: str) -> None:
    _print(text, sys.stderr)


def _print(text: str, stream: TextIO) -> None:
    """Control characters in a user's text are spelled out, so that no terminal obeys them."""
    shown = "".join(x if x.isprintable() or x == "\n" else ascii(x)[1:-1] for x in text)
    with closed_pipe_ignored(stream):
        print(shown, file=stream, flush=True)


@contextmanager
def closed_pipe_ignored(stream: TextIO) -> Iterator[None]:
    """A reader that has left, as `head` does, changes neither the files nor the exit code."""
    try:
        yield
    except BrokenPipeError:
        # Python flushes the stream again at exit.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def output_diverted() -> Iterator[None]:
    """Whatever models, samplers and their child processes print goes to standard error."""
    sys.stdout.flush()
    kept = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, _STDOUT)
        os.close(kept)
