"""From paths to a fit: tells the kinds of file apart and calls the right reader."""

from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from raobust.errors import RaobustError
from raobust.sources.columns import extract_terms
from raobust.sources.netcdf import is_zarr, read_netcdf, read_zarr


def read_files(
    paths: Sequence[Path],
    *,
    log_likelihood: str | None = None,
    log_prior: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> xr.DataTree:
    """Reads one fit."""
    path = Path(paths[0])
    if not path.exists():
        raise RaobustError(f"There is no file {path}.")
    tree = read_zarr(path) if is_zarr(path) else read_netcdf(path)
    return extract_terms(tree, log_likelihood, log_prior)
