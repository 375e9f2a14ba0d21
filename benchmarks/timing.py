"""Stopwatches shared by the benchmarks."""

import time
import tracemalloc
from collections.abc import Callable


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best wall time of some runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def extra_bytes(work: Callable[[], object]) -> int:
    """The most memory that a run holds beyond what was there before, NumPy's arrays included."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
