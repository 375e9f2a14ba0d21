"""Models with exact posteriors, as fits made of independent draws."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import stats

import raobust as rb
from raobust.examples import eight_schools
from raobust.examples.datasets import dataset


def joint_rows(result):
    frame = result.to_frame()
    return frame[frame["quantity"] == "(joint)"].reset_index(drop=True)


def only_row(result, quantity="(joint)"):
    frame = result.to_frame()
    (row,) = frame[frame["quantity"] == quantity].itertuples()
    return row


def stored_schools(draws=4000, seed=0):
    """Eight schools with declared priors and no model."""
    return rb.load(eight_schools.exact_draws(draws, seed), priors=eight_schools.PRIORS)


def grid_distance(log_p, log_q):
    """Between two unnormalised log densities on one even grid."""
    p, q = (np.exp(each - each.max()) for each in (log_p, log_q))
    return np.arccos(min(np.sqrt(p * q).sum() / np.sqrt(p.sum() * q.sum()), 1))


@dataclass
class NormalMean:
    """`y ~ Normal(mu, 1)` with a scalar prior, solved on a grid."""

    y: np.ndarray
    prior: str = "Normal(0, 1)"
    grid = np.linspace(-15, 15, 30_001)

    def log_likelihood(self, mu):
        return stats.norm(mu[..., None], 1).logpdf(self.y)

    def log_posterior(self, prior=None):
        density = rb.distribution(prior or self.prior)
        return density.logpdf(self.grid) + self.log_likelihood(self.grid).sum(axis=-1)

    def draw(self, log_density, shape, rng):
        mass = np.exp(log_density - log_density.max())
        step = self.grid[1] - self.grid[0]
        inside = np.isfinite(log_density) & np.isfinite(np.roll(log_density, -1))
        mass = np.where(inside, mass + np.roll(mass, -1), 0)
        return rng.choice(self.grid, shape, p=mass / mass.sum()) + step * rng.random(shape)

    def sample(self, log_density, start, draws, seed):
        shape = (len(start["mu"]), draws)
        return {"mu": self.draw(log_density({"mu": self.grid}), shape, np.random.default_rng(seed))}

    def draws(self, seed=0, draws=4000):
        rng = np.random.default_rng(seed)
        return {"mu": self.draw(self.log_posterior(), (4, draws // 4), rng)}

    def fit(self, seed=0, draws=4000, sample=None):
        model = rb.Model(
            priors={"mu": self.prior},
            log_likelihood={"y": "Normal(mu, 1)"},
            data={"y": self.y},
            sample=sample or self.sample,
        )
        return rb.load(self.draws(seed, draws), model=model)

    def stored(self, seed=0, draws=4000, **options):
        posterior = self.draws(seed, draws)
        log_likelihood = {"y": self.log_likelihood(posterior["mu"])}
        return rb.load(
            posterior, priors={"mu": self.prior}, log_likelihood=log_likelihood, **options
        )

    def mean(self, log_density, of=lambda mu: mu):
        mass = np.exp(log_density - log_density.max())
        return mass @ of(self.grid) / mass.sum()


@dataclass
class Regression:
    """`y ~ Normal(X beta, sigma)` with `sigma` known and `beta ~ Normal(0, variance)`."""

    x: np.ndarray
    y: np.ndarray
    sigma: float
    variance: float = 1000.0

    def posterior(self, without=()):
        x, y = np.delete(self.x, without, axis=0), np.delete(self.y, without)
        cov = np.linalg.inv(x.T @ x / self.sigma**2 + np.eye(x.shape[1]) / self.variance)
        return cov @ x.T @ y / self.sigma**2, cov

    def distance(self, without):
        first, second = (stats.multivariate_normal(*self.posterior(x)) for x in ([], without))
        return rb.distance(first, second)

    def log_likelihood(self, draws):
        return stats.norm(draws["beta"] @ self.x.T, self.sigma).logpdf(self.y)

    def sample(self, log_density, start, draws, seed):
        """Exact for any normal target: its moments follow from second differences."""
        size = self.x.shape[1]
        unit = np.eye(size)

        def at(points):
            return log_density({"beta": points.reshape(-1, size)}).reshape(points.shape[:-1])

        origin, single = at(np.zeros((1, size))), at(unit)
        cov = -np.linalg.inv(at(unit[:, None] + unit) - single[:, None] - single + origin)
        mean = cov @ (single - at(-unit)) / 2
        shape = (len(start["beta"]), draws)
        return {"beta": np.random.default_rng(seed).multivariate_normal(mean, cov, shape)}

    def tree(self, seed=0, draws=4000):
        beta = np.random.default_rng(seed).multivariate_normal(*self.posterior(), (4, draws // 4))
        groups = {
            "posterior": {"beta": (("chain", "draw", "term"), beta)},
            "log_likelihood": {
                "y": (("chain", "draw", "row"), self.log_likelihood({"beta": beta}))
            },
        }
        return xr.DataTree.from_dict({name: xr.Dataset(x) for name, x in groups.items()})

    def fit(self, seed=0, draws=4000):
        priors = {"beta": f"Normal(0, {self.variance**0.5})"}
        model = rb.Model(priors, self.log_likelihood, self.sample)
        return rb.load(self.tree(seed, draws), model=model)


def stack_loss():
    table = dataset("stackloss")
    x = table.drop(columns="stack_loss").to_numpy(float)
    x = np.c_[np.ones(len(x)), (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)]
    return Regression(x, table["stack_loss"].to_numpy(float), 3.2434)
