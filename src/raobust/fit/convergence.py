"""Whether draws can stand for their posterior: R-hat, effective sample size and divergences."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from raobust.arrays import Array

_CLEAN_RHAT, _USABLE_RHAT = 1.01, 1.05
_CLEAN_ESS, _USABLE_ESS = 400, 100
_USABLE_DIVERGENCE_RATE = 0.001


@dataclass(frozen=True)
class Convergence:
    """`failed` draws support no `ok` figure and no verdict; `caution` is only reported."""

    state: Literal["converged", "caution", "failed"]
    message: str
    max_rhat: float
    min_ess: float
    divergences: int | None
    """None where the fit does not record them."""
    chains: int
    draws: int


def check_convergence(
    blocks: Iterable[tuple[Sequence[str], Array]],
    chain_lengths: Sequence[int],
    divergences: int | None,
) -> Convergence:
    """Judge blocks of scalars, each given as their names and `(q, n)` values."""
    n = sum(chain_lengths)
    rhat, ess, broken = (1.0, ""), (float(n), ""), []
    for names, values in blocks:
        finite = np.isfinite(values).all(axis=1)
        broken += [names[i] for i in np.flatnonzero(np.isnan(values).any(axis=1)).tolist()]
        varying = np.flatnonzero(finite & (values != values[:, :1]).any(axis=1))
        if varying.size:
            rhats, sizes = _diagnose(_as_chains(values[varying], chain_lengths))
            rhat = max(rhat, (float(rhats.max()), names[int(varying[rhats.argmax()])]))
            ess = min(ess, (float(sizes.min()), names[int(varying[sizes.argmin()])]))

    problems = []
    if divergences:
        problems.append(f"{divergences} of {n:,} transitions were divergent")
    if rhat[0] > _CLEAN_RHAT:
        problems.append(f"R-hat is {rhat[0]:.3f} for {rhat[1]}")
    if ess[0] < min(_CLEAN_ESS, n / 2):
        problems.append(f"the effective sample size is {ess[0]:.0f} for {ess[1]}")
    failed = (
        rhat[0] > _USABLE_RHAT
        or ess[0] < min(_USABLE_ESS, n / 4)
        or (divergences or 0) > _USABLE_DIVERGENCE_RATE * n
        or bool(divergences and len(problems) > 1)
    )
    if broken:
        problems.append(f"{broken[0]} has NaN draws")
    if not problems:
        recorded = "divergences not recorded" if divergences is None else "no divergences"
        problems = [f"R-hat at most {rhat[0]:.3f}, effective sample size at least {ess[0]:,.0f}"]
        return Convergence(
            "converged",
            f"{problems[0]}, {recorded}",
            rhat[0],
            ess[0],
            divergences,
            len(chain_lengths),
            n,
        )
    state: Literal["caution", "failed"] = "failed" if failed else "caution"
    return Convergence(
        state, "; ".join(problems), rhat[0], ess[0], divergences, len(chain_lengths), n
    )


def _as_chains(values: Array, lengths: Sequence[int]) -> Array:
    """`(q, chain, draw)`: the end of each chain, and a lone chain in two halves."""
    if len(lengths) == 1:
        lengths = [lengths[0] // 2, lengths[0] - lengths[0] // 2]
    shortest = min(lengths)
    return np.stack([values[:, end - shortest : end] for end in np.cumsum(lengths)], axis=1)


def _diagnose(chains: Array) -> tuple[Array, Array]:
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):
        rhat, ess = array_stats.rhat(chains), array_stats.ess(chains)
    # Chains that are stuck, or too short to judge, give NaN.
    return np.nan_to_num(rhat, nan=np.inf, posinf=np.inf), np.nan_to_num(ess, nan=0.0)
