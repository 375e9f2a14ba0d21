"""`raobust compare`: how far apart two sets of draws are."""

from pathlib import Path
from typing import Annotated, Any

import typer

from raobust.cli import options
from raobust.cli.outputs import FIGURES, check_outputs, show, write_figure
from raobust.cli.reading import find_files, refuse_unused
from raobust.cli.streams import output_diverted
from raobust.errors import RaobustError


def compare(
    fits: Annotated[
        list[Path],
        typer.Argument(
            metavar="FIRST SECOND",
            help='Two fits. Put a pattern for several files in quotes: "a_*.csv".',
        ),
    ],
    var: options.Var = None,
    circular: options.Circular = None,
    log_likelihood: options.LogLikelihood = None,
    log_prior: options.LogPrior = None,
    imputations: options.Imputations = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    out: options.Figure = None,
    as_json: options.Json = False,
) -> None:
    """Measure how far apart two sets of draws are."""
    if len(fits) != 2:
        raise RaobustError(
            f"compare takes two fits, not {len(fits)}. Where a fit is several files, put its "
            'pattern in quotes: raobust compare "a_*.csv" "b_*.csv"'
        )
    from raobust.analysis.compare import compare_draws
    from raobust.io.load import load

    sides = [find_files([each]) for each in fits]
    inputs = [*sides[0], *sides[1]]
    check_outputs({"--out": out}, inputs, FIGURES)
    refuse_unused(inputs, encoding, decimal)
    reading: dict[str, Any] = {
        "log_likelihood": log_likelihood,
        "log_prior": log_prior,
        "imputations": imputations,
        "circular": circular or (),
        "encoding": encoding,
        "decimal": decimal,
    }
    with output_diverted():
        first, second = (load(files, **reading) for files in sides)
        result = compare_draws(first, second, var)
        if out is not None:
            write_figure(result, out, inputs)
    show(result, as_json, [] if out is None else [out])
