"""Finds CmdStan, asks `stanc` about programs, and compiles them into the user's cache folder."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from raobust.errors import RaobustError, require
from raobust.progress import progress

_OLDEST = (2, 37)
_INSTALL = (
    "Install it with `conda install -c conda-forge cmdstan` or `install_cmdstan`, or set CMDSTAN "
    "to its folder. The draws can be read without it, with their priors declared."
)
_EXECUTABLE = ".exe" if os.name == "nt" else ""
_ERROR_LINES = 6


def cmdstan_folder() -> Path:
    """`RaobustError` unless there is a CmdStan that will do."""
    for package in ("cmdstanpy", "platformdirs"):
        require(package, "A Stan program")
    import cmdstanpy

    try:
        folder = Path(cmdstanpy.cmdstan_path())
    except ValueError as error:
        cause = f": {error}" if os.environ.get("CMDSTAN") else "."
        raise RaobustError(
            f"A Stan program needs CmdStan, and none was found{cause} {_INSTALL}"
        ) from None
    if (found := cmdstan_version()) < _OLDEST:
        wanted, has = (".".join(map(str, each)) for each in (_OLDEST, found))
        raise RaobustError(f"A Stan program needs CmdStan {wanted} or later, not {has}. {_INSTALL}")
    return folder


def cmdstan_version() -> tuple[int, ...]:
    import cmdstanpy

    return (cmdstanpy.cmdstan_version() or _OLDEST)[:2]


def stanc(text: str, options: Sequence[str]) -> tuple[str, str]:
    """What it prints of a program, and its complaint if it rejects that."""
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "program.stan")).write_text(text, "utf-8")
        command = [str(cmdstan_folder() / "bin" / f"stanc{_EXECUTABLE}"), *options, str(source)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    return done.stdout, (done.stderr.strip() or "stanc failed") if done.returncode else ""


def rejection(variant: str) -> tuple[int, str] | None:
    """The line of a variant at which `stanc` stops, and why."""
    complaint = stanc(variant, ["--allow-undefined", "--info"])[1]
    if not complaint:
        return None
    line = re.search(r"error in '[^']*', line (\d+)", complaint)
    reason = re.split(r"\n\s*-{10,}\n", complaint)[-1].strip().partition("\n")[0]
    return int(line[1]) if line else 1, reason[:200]


@cache
def signatures(folder: Path) -> str:
    """Of every built-in function of the CmdStan in this folder."""
    return stanc("", ["--dump-stan-math-signatures"])[0]


def compiled(name: str, text: str, header: str | None = None) -> Path:
    """The executable, compiled only if it is not in the cache. A `header` brings its own `main`."""
    import cmdstanpy
    from platformdirs import user_cache_path

    folder = cmdstan_folder()
    content = f"{folder}{cmdstanpy.cmdstan_version()}{header}{text}".encode()
    cached = user_cache_path("raobust") / "stan" / hashlib.sha256(content).hexdigest()[:32]
    executable = cached / f"program{_EXECUTABLE}"
    if executable.exists():
        return executable
    with tempfile.TemporaryDirectory() as work, progress(f"Compiling {name}, once", 1, slow=True):
        source, main, included = (Path(work, x) for x in ("program.stan", "main.cpp", "tape.hpp"))
        for path, written in ((source, text), (main, ""), (included, header or "")):
            path.write_text(written, "utf-8")
        try:
            with cmdstanpy.disable_logging():
                options = _compiler(folder) | (_with_header(main, included) if header else {})
                built = cmdstanpy.compile_stan_file(
                    source, cpp_options=options, user_header=included if header else None
                )
        except ValueError as error:
            lines = [
                x.strip()[:300]
                for x in str(error).splitlines()
                if re.search("rror|undefined ref|not found", x)
            ]
            raise RaobustError(
                f"Stan accepts {name}, but the C++ compiler failed:\n"
                + "\n".join(lines[:_ERROR_LINES])
                + f"\nCheck that the CmdStan in {folder} can build its own examples."
            ) from error
        try:
            cached.mkdir(parents=True, exist_ok=True)
            # Under another name first, so that a second process never runs half a file.
            Path(shutil.copy(built, cached / Path(work).name)).replace(executable)
        except OSError as error:
            raise RaobustError(
                f"The compiled program cannot be kept in {cached} ({error.strerror}). Make room "
                "there, or set XDG_CACHE_HOME to a folder that can be written."
            ) from error
    return executable


def _with_header(main: Path, header: Path) -> dict[str, str]:
    """GCC takes up Stan's precompiled header only if that comes first. Clang is told of it."""
    first = {
        "CXXFLAGS_PROGRAM": f"-include stan/model/model_header.hpp -include {header.as_posix()}"
    }
    return {"CMDSTAN_MAIN": main.as_posix()} | ({} if sys.platform == "darwin" else first)


def _compiler(folder: Path) -> dict[str, str]:
    """conda's CmdStan links only with conda's compiler, which just an activated shell names."""
    beside = [
        x for name in ("*-conda-*-g++", "*-apple-*-clang++") for x in folder.parent.glob(name)
    ]
    return {"CXX": beside[0].as_posix()} if beside and "CXX" not in os.environ else {}
