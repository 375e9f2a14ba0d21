"""`--model model.py:NAME`: the one place where the command runs a user's Python."""

import inspect
import os
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from raobust.errors import RaobustError, unknown_name


def split_model(text: str) -> tuple[Path, str]:
    """The file and the name, without touching the file. A Stan program needs no name."""
    if text.lower().endswith(".stan"):
        return Path(text), ""
    path, _, name = text.rpartition(":")
    if not path or not name.isidentifier():
        raise RaobustError(
            f"Give the model as a Python file and a name in it, such as model.py:model, or as a "
            f".stan file; not {text[:200]!r}."
        )
    return Path(path), name


@contextmanager
def opened_model(path: Path, name: str) -> Iterator[Any]:
    """The model. Meanwhile the file's folder is importable, as it is under `python model.py`."""
    folder, arguments = str(path.resolve().parent), sys.argv
    sys.path.insert(0, folder)
    sys.argv = [str(path)]
    try:
        yield _model(path, name)
    finally:
        sys.argv = arguments
        if folder in sys.path:
            sys.path.remove(folder)


def _model(path: Path, name: str) -> Any:
    try:
        names = runpy.run_path(os.fspath(path), run_name="raobust_model")
    except (Exception, SystemExit) as error:
        raise _failure(path, error) from error
    if name not in names:
        known = [x for x in names if not x.startswith("_") and not inspect.ismodule(names[x])]
        raise RaobustError(
            f"{unknown_name(f'name in {path}:', name, known)} Code under "
            '`if __name__ == "__main__":` is not run.'
        )
    model = _called(path, name, names[name]) if callable(names[name]) else names[name]
    if model is None:
        raise RaobustError(
            f"{name} in {path} gives None, not a model. A function that builds the model must "
            "end with `return model`."
        )
    return model


def _called(path: Path, name: str, function: Any) -> Any:
    """What a factory returns; a NumPyro model function is itself the model."""
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError) as error:
        raise RaobustError(
            f"{name} in {path} cannot be called without arguments ({error}). Bind its data in "
            f"that file, as in bound = functools.partial({name}, ...), and name that."
        ) from None
    try:
        return function()
    except (Exception, SystemExit) as error:
        # With no sampler around it, a NumPyro model stops at its first sample statement.
        frames = traceback.walk_tb(error.__traceback__)
        modules = {frame.f_globals.get("__name__") for frame, _ in frames}
        if "numpyro.primitives" in modules and "numpyro.infer.mcmc" not in modules:
            return function
        raise _failure(path, error) from error


def _failure(path: Path, error: BaseException) -> RaobustError:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == os.fspath(path)]
    place = f" at line {lines[-1]}" if lines else ""
    cause = ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])[:300]
    return RaobustError(f"{path} failed{place} with {cause.rstrip('.')}. Correct it and run again.")
