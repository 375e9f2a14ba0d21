"""Time and peak memory of influence on large fits, each case in a process of its own.

Run from the project's root: python -m benchmarks.large
It writes 6.4 GB to the temporary folder, and holds as much in memory to do so.
"""

import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

import raobust as rb
from benchmarks.timing import seconds

CHAINS, DRAWS = 4, 1000
_CHUNK = 1000


def _terms(y: np.ndarray, mu: np.ndarray) -> np.ndarray:
    terms = y - mu[..., None]
    terms *= terms
    terms *= -0.5
    return terms


def normal_mean(observations: int) -> xr.DataTree:
    """Exact draws of a normal mean, with a log-likelihood that Dask makes on demand."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=observations)
    mu = rng.normal(y.mean(), observations**-0.5, (CHAINS, DRAWS))
    terms = da.from_array(y, _CHUNK).map_blocks(
        partial(_terms, mu=mu), new_axis=(0, 1), chunks=(CHAINS, DRAWS, _CHUNK), dtype=float
    )
    groups = {
        "posterior": xr.Dataset({"mu": (("chain", "draw"), mu)}),
        "log_likelihood": xr.Dataset({"y": (("chain", "draw", "row"), terms)}),
    }
    return xr.DataTree.from_dict(groups)


def many_parameters() -> xr.DataTree:
    """5,000 normal means, and the log-likelihood of one observation for each of 200."""
    theta = np.random.default_rng(0).normal(size=(CHAINS, DRAWS, 5000))
    groups = {
        "posterior": xr.Dataset({"theta": (("chain", "draw", "unit"), theta)}),
        "log_likelihood": xr.Dataset(
            {"y": (("chain", "draw", "row"), -0.05 * theta[..., :200] ** 2)}
        ),
    }
    return xr.DataTree.from_dict(groups)


def in_memory(path: Path) -> xr.DataTree:
    return xr.open_datatree(path, engine="h5netcdf").load()


def _measure(source: Callable[[], object], var_names: list[str] | None) -> tuple[float, float]:
    ready = source()
    rb.influence(normal_mean(_CHUNK), var_names=[])  # imports are not the job
    took = seconds(lambda: rb.influence(rb.load(ready), var_names=var_names).to_frame(), 2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return took, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def _apart(work: Callable[..., object], *arguments: object) -> object:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _write(observations: int, stem: Path) -> None:
    tree = normal_mean(observations)
    uncompressed = {"/log_likelihood": {"y": {"compressors": None}}}
    tree.to_zarr(stem.with_suffix(".zarr"), encoding=uncompressed, consolidated=False)
    tree.load().to_netcdf(stem.with_suffix(".nc"), engine="h5netcdf")


def case(name: str, source: Callable[[], object], var_names: list[str] | None) -> float:
    took, peak = _apart(_measure, source, var_names)
    print(f"{name}: {took:.1f} s, peak {peak:.2f} GB", flush=True)
    return took


if __name__ == "__main__":
    for size in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            stem = Path(folder) / "fit"
            _apart(_write, size, stem)
            held = case(f"{size:,} in memory", partial(in_memory, stem.with_suffix(".nc")), [])
            for suffix in (".nc", ".zarr"):
                read = case(f"{size:,} from {suffix}", partial(str, stem.with_suffix(suffix)), [])
                print(f"  {held / read:.2f} of the throughput in memory")
    case("1,000,000 made lazily", partial(normal_mean, 1_000_000), [])
    case("5,000 parameters × 200 observations", many_parameters, None)
