"""Models in which a parameter's likelihood, and claims given it, are known by quadrature."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special, stats

import raobust as rb
from raobust.examples.datasets import dataset

SCALES = {"tau": np.asarray, "log": np.log, "square": np.square}


@dataclass
class Schools:
    """Eight schools with the effects integrated out, `shift` added to each, and an exact sampler.

    The model's variable `x` is tau, its logarithm or its square, under the same prior.
    """

    scale: str = "tau"
    shift: float = 0.0
    tau_prior: str = "HalfCauchy(5)"
    log_tau = np.linspace(-22, 14, 7201)
    tau = np.exp(log_tau)

    @cached_property
    def data(self):
        table = dataset("eight_schools")
        return table["effect"].to_numpy(float) + self.shift, table["se"].to_numpy(float)

    def given(self, tau):
        """The mean and sd of mu given tau, and the log likelihood of tau."""
        y, se = self.data
        weights = 1 / (se**2 + tau[..., None] ** 2)
        precision = weights.sum(-1) + 1 / 25
        mean = weights @ y / precision
        logs = np.log(weights).sum(-1) - np.log(precision) - weights @ y**2 + precision * mean**2
        return mean, precision**-0.5, logs / 2

    def factor(self, without=(), sigma=5.0, tau_prior=None, null="mu", power=1.0):
        """BF10 against `mu = 0` or `tau = 0`, with mu integrated out in closed form."""
        y, se = (np.delete(x, without) for x in self.data)
        weights = power / (se**2 + self.tau[:, None] ** 2)
        precision = weights.sum(-1) + sigma**-2
        at_zero = (power * np.log(weights).sum(-1) - weights @ y**2) / 2
        free = at_zero + ((weights @ y) ** 2 / precision - np.log(precision * sigma**2)) / 2
        prior = rb.distribution(tau_prior or self.tau_prior).pdf(self.tau) * self.tau
        first, second = (special.logsumexp(x, b=prior / prior.sum()) for x in (free, at_zero))
        return np.exp(first - (second if null == "mu" else free[0]))

    def exact(self, level):
        """For `P(mu > 0) > level`: the crossing, the odds factor and the radius."""
        mean, sd, logs = self.given(self.tau)
        gap = stats.norm.cdf(mean / sd) - level
        prior = rb.distribution(self.tau_prior).pdf(self.tau) * self.tau
        prior, pull = prior / prior.sum(), np.exp(logs - logs.max()) * gap
        odds = prior @ np.maximum(pull, 0) / (prior @ np.maximum(-pull, 0))
        least = optimize.minimize_scalar(
            lambda x: prior @ (1 / (1 + x * pull)), bounds=(0, -1 / pull.min()), method="bounded"
        )
        after = np.argmax(gap < 0)
        crossing = np.interp(0, gap[[after, after - 1]], self.tau[[after, after - 1]])
        return crossing, odds, np.arccos(np.sqrt(least.fun))

    def probability(self, prior):
        """Of `mu > 0`, under another prior on tau."""
        mean, sd, logs = self.given(self.tau)
        weights = np.exp(logs - logs.max()) * prior.pdf(self.tau) * self.tau
        return weights @ stats.norm.cdf(mean / sd) / weights.sum()

    def draw(self, log_mass, shape, rng):
        mass = np.exp(log_mass - log_mass.max())
        step = self.log_tau[1] - self.log_tau[0]
        mass = np.where(np.roll(mass, -1) > 0, mass + np.roll(mass, -1), 0) * (mass > 0)
        tau = np.exp(
            rng.choice(self.log_tau, shape, p=mass / mass.sum()) + step * rng.random(shape)
        )
        return {"mu": rng.normal(*self.given(tau)[:2]), "x": SCALES[self.scale](tau)}

    def sample(self, log_density, start, draws, seed):
        """Exact under any change of the prior on `x`."""
        x, (mean, sd, _) = SCALES[self.scale](self.tau), self.given(self.tau)
        logs = log_density({"mu": mean, "x": x}) + np.log(sd * np.gradient(x))
        return self.draw(logs, (len(start["x"]), draws), np.random.default_rng(seed))

    def fit(self, seed=0, model=True):
        prior = rb.distribution(self.tau_prior)
        logs = self.given(self.tau)[2] + prior.logpdf(self.tau) + self.log_tau
        draws = self.draw(logs, (4, 1000), np.random.default_rng([seed, 1]))
        if self.scale != "tau":
            assert self.tau_prior == "HalfCauchy(5)"
            prior = {"log": stats.hypsecant(np.log(5)), "square": stats.f(1, 1, scale=25)}[
                self.scale
            ]
        priors, (y, se) = {"mu": "Normal(0, 5)", "x": prior}, self.data
        if not model:
            return rb.load(draws, priors=priors)
        tau = {"tau": "x", "log": "exp(x)", "square": "x**0.5"}[self.scale]
        likelihood = {"y": f"Normal(mu, (se**2 + ({tau})**2)**0.5)"}
        return rb.load(
            draws, model=rb.Model(priors, likelihood, self.sample, data={"y": y, "se": se})
        )


CONFIDENT = Schools(shift=10.5, tau_prior="HalfNormal(3)")
"""P(mu > 0) is 0.999, and falls to 0.975 only where no baseline draw of tau ever goes."""


@dataclass
class TTest:
    """The default Bayesian t test: `y ~ Normal(delta * sigma, sigma)`, and 1/sigma for sigma.

    With sigma integrated out, the likelihood of `delta` is the noncentral t density of `t`.
    """

    t: float
    n: int = 30
    grid = np.linspace(-3, 4, 7001)

    @cached_property
    def _log_likelihood(self):
        chi = np.linspace(0.01, 3, 600)[:, None]
        weights = stats.chi(self.n - 1, scale=(self.n - 1) ** -0.5).pdf(chi) * chi
        return np.log(
            (weights * np.exp(-((self.t * chi - self.grid * self.n**0.5) ** 2) / 2)).sum(0)
        )

    def log_likelihood(self, delta):
        return np.interp(delta, self.grid, self._log_likelihood)[:, None]

    def exact(self, scale):
        """Rouder and others' (2009) integral over the variance of a normal prior."""
        g = np.geomspace(1e-7, 1e7, 20_001)
        df, spread = self.n - 1, 1 + self.n * g
        under = spread**-0.5 * (1 + self.t**2 / (spread * df)) ** (-self.n / 2)
        mixing = stats.invgamma(0.5, scale=scale**2 / 2).pdf(g)
        return np.trapezoid(under * mixing, g) / (1 + self.t**2 / df) ** (-self.n / 2)

    def sample(self, log_density, start, draws, seed):
        logs, rng = log_density({"delta": self.grid}), np.random.default_rng(seed)
        mass, shape = np.exp(logs - logs.max()), (len(start["delta"]), draws)
        return {
            "delta": rng.choice(self.grid, shape, p=mass / mass.sum())
            + rng.uniform(-5e-4, 5e-4, shape)
        }

    def fit(self, seed=0, model=True):
        def log_posterior(at):
            return self.log_likelihood(at["delta"])[:, 0] + stats.cauchy(0, 0.707).logpdf(
                at["delta"]
            )

        draws = self.sample(log_posterior, {"delta": range(4)}, 1000, [seed, 1])
        priors = {"delta": "Cauchy(0, 0.707)"}
        if not model:
            return rb.load(draws, priors=priors)
        return rb.load(draws, model=rb.Model(priors, self.log_likelihood, self.sample))
