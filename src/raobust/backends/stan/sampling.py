"""Samples a program that came with no draws, by CmdStan's own NUTS."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from raobust.backends.stan.cmdstan import compiled
from raobust.backends.stan.process import Process
from raobust.backends.stan.program import StanProgram, read_source
from raobust.backends.stan.variant import variant_of
from raobust.errors import RaobustError
from raobust.progress import progress

_ADAPT_DELTA = 0.9


@contextmanager
def sampled(given: StanProgram, chains: int, draws: int, seed: int) -> Iterator[list[Path]]:
    """The CSV files, in a temporary folder."""
    source = read_source(given)
    # The variant is needed anyway, and tells of bad data with the user's own line numbers.
    Process(source, variant_of(source.program), seed)
    executable = compiled(source.name, source.canonical)
    import cmdstanpy

    with tempfile.TemporaryDirectory() as folder:
        with progress(f"Sampling {source.name}", 1, slow=True), cmdstanpy.disable_logging():
            try:
                cmdstanpy.CmdStanModel(exe_file=executable).sample(
                    dict(source.data),
                    chains=chains,
                    iter_sampling=draws,
                    seed=seed,
                    adapt_delta=_ADAPT_DELTA,
                    output_dir=folder,
                    show_progress=False,
                )
            except (RuntimeError, ValueError) as error:
                raise RaobustError(
                    f"Stan could not sample {source.name}: {_cause(Path(folder)) or error}. Sample "
                    "it yourself, with initial values if it needs them, and name the CSV files too."
                ) from error
        yield sorted(Path(folder).glob("*.csv"))


def _cause(folder: Path) -> str:
    """Its line numbers are those of the normalised text, and would mislead."""
    said = "".join(x.read_text("utf-8", "replace") for x in sorted(folder.glob("*stdout.txt"))[:1])
    lines = re.findall(r"(?:Exception: |Log probability evaluates|Initialization failed).*", said)
    distinct = list(
        dict.fromkeys(re.sub(r" \(in '.*|Exception: ", "", x).rstrip(". ") for x in lines)
    )
    return "; ".join(distinct[-2:])[:500]
