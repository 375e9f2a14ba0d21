"""A sampler for any perturbed eight-schools posterior, given only its log density.

Many Metropolis walkers move at once in (mu, log tau, z), with theta = mu + tau·z. The moves
borrow the baseline's normal conditional for z, which makes them efficient; the accept step makes
them right for any target.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from raobust.arrays import Array, Draws
from raobust.errors import UnsupportedError

_WALKERS_PER_CHAIN = 100
_CANDIDATES_PER_CHAIN = 10_000
_WARM_UP_SWEEPS = 70
_SWEEPS_PER_DRAW = 10


@dataclass(frozen=True, eq=False)
class Sampler:
    """`rb.Model`'s `sample` for these effects and standard errors."""

    y: Array
    se: Array

    def __call__(
        self, log_density: Callable[[Draws], Array], start: Draws, draws: int, seed: int
    ) -> Draws:
        chains = len(start["mu"])
        walkers = _Walkers(self.y, self.se, log_density, np.random.default_rng(seed))
        walkers.scatter(start)
        for _ in range(_WARM_UP_SWEEPS):
            walkers.tune()
            walkers.sweep()
        kept = []
        for _ in range(-(-draws // _WALKERS_PER_CHAIN)):
            for _ in range(_SWEEPS_PER_DRAW):
                walkers.sweep()
            kept.append(walkers.state.copy())
        # A chain is its walkers' paths end to end, so that slow mixing shows as autocorrelation.
        paths = np.stack(kept, axis=1)
        return _variables(paths.reshape(chains, -1, paths.shape[-1])[:, :draws])


def _variables(state: Array) -> dict[str, Array]:
    mu, tau = state[..., 0], np.exp(state[..., 1])
    return {"mu": mu, "tau": tau, "theta": mu[..., None] + tau[..., None] * state[..., 2:]}


class _Walkers:
    def __init__(
        self, y: Array, se: Array, log_density: Callable[[Draws], Array], rng: np.random.Generator
    ) -> None:
        self._y, self._se, self._log_density, self._rng = y, se, log_density, rng
        self._data_precision = se**-2.0

    def scatter(self, start: Draws) -> None:
        """Start each chain's walkers by resampling its own wide cloud around its start point."""
        clouds = []
        for mu, tau in zip(start["mu"], start["tau"], strict=True):
            reach = self._rng.laplace(0, 2, (_CANDIDATES_PER_CHAIN, 2))
            reach[0] = 0
            cloud = np.column_stack([mu + 5 * np.sinh(reach[:, 0]), np.log(tau) + reach[:, 1]])
            noise = self._rng.normal(size=(len(cloud), len(self._y)))
            cloud, log_scale = self._with_effects(cloud, noise, self._data_precision)
            weight = self._height(cloud) + log_scale + 0.5 * (noise**2).sum(axis=1)
            weight += np.abs(reach).sum(axis=1) / 2 + np.log(np.cosh(reach[:, 0]))
            if weight.max() == -np.inf:
                raise UnsupportedError(
                    "The eight-schools sampler found no point that the changed model allows. "
                    "Try a prior with a wider support."
                )
            chance = np.exp(weight - weight.max())
            clouds.append(self._rng.choice(cloud, _WALKERS_PER_CHAIN, p=chance / chance.sum()))
        self.state = np.concatenate(clouds)
        self._heights = self._height(self.state)
        self._notice_dropped_schools()

    def tune(self) -> None:
        """Scale the steps in mu and log tau to the walkers' spread."""
        low, high = np.quantile(self.state[:, :2], [0.1, 0.9], axis=0)
        self._steps = np.maximum(high - low, 1e-3)

    def sweep(self) -> None:
        """Move mu, then tau, then some effects twice."""
        count, schools = len(self.state), len(self._y)
        for axis in (0, 1):
            precision = self._some_precision((count, 1))
            noise, log_scale = self._standardised(precision)
            top = self.state[:, :2].copy()
            top[:, axis] += self._steps[axis] * self._rng.standard_t(2, count) * 0.7
            proposal, new_log_scale = self._with_effects(top, noise, precision)
            self._accept(proposal, new_log_scale - log_scale)
        for share in (0.6, 0.2):
            precision = self._some_precision((count, schools))
            noise, _ = self._standardised(precision)
            # Heavy-tailed steps let an effect with a Student-t prior or likelihood roam.
            turn = self._rng.uniform(0.3, 1, (count, 1)) * (self._rng.random(noise.shape) < share)
            if share > 0.5:
                new = np.sqrt(1 - turn**2) * noise + turn * self._rng.normal(size=noise.shape)
                correction = 0.5 * (new**2 - noise**2).sum(axis=1)
            else:
                new, correction = noise + 1.5 * turn * self._rng.standard_cauchy(noise.shape), 0.0
            self._accept(self._with_effects(self.state[:, :2], new, precision)[0], correction)

    def _some_precision(self, shape: tuple[int, int]) -> Array:
        """Mostly the data's precision; at times none, which gives non-centred moves."""
        return self._data_precision * (self._rng.random(shape) < 0.8)

    def _conditional(self, top: Array, precision: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of z given mu, log tau and data of this precision."""
        tau = np.exp(np.minimum(top[:, 1:2], 300))
        variance = 1 / (1 + tau**2 * precision)
        return variance * tau * precision * (self._y - top[:, :1]), np.sqrt(variance)

    def _standardised(self, precision: Array) -> tuple[Array, Array]:
        mean, scale = self._conditional(self.state, precision)
        return (self.state[:, 2:] - mean) / scale, np.log(scale).sum(axis=1)

    def _with_effects(self, top: Array, noise: Array, precision: Array) -> tuple[Array, Array]:
        mean, scale = self._conditional(top, precision)
        return np.hstack([top, mean + scale * noise]), np.log(scale).sum(axis=1)

    def _height(self, state: Array) -> Array:
        """The log density of a state, Jacobian included."""
        with np.errstate(all="ignore"):
            point = _variables(state)
            # Below tau = 1e-15 or so, theta rounds to mu: give z back its normal density.
            rounded = (point["theta"] - state[:, :1]) / point["tau"][:, None]
            lost = 0.5 * (rounded**2 - state[:, 2:] ** 2).sum(axis=1)
            height = self._log_density(point) + (len(self._y) + 1) * state[:, 1] + lost
        return np.where(np.isfinite(height), height, -np.inf)

    def _accept(self, proposal: Array, correction: Array | float) -> None:
        heights = self._height(proposal)
        moved = -self._rng.exponential(size=len(heights)) < heights - self._heights + correction
        self.state[moved], self._heights[moved] = proposal[moved], heights[moved]

    def _notice_dropped_schools(self) -> None:
        """Without its observation, a school's effect is symmetric about mu."""
        schools = len(self._y)
        states = np.tile(self.state[np.argmax(self.state[:, 1])], (2, schools, 1))
        states[1, np.arange(schools), 2 + np.arange(schools)] *= -1
        here, mirrored = self._height(states.reshape(2 * schools, -1)).reshape(2, schools)
        self._data_precision = self._data_precision * ~np.isclose(here, mirrored, 0, 1e-9)
