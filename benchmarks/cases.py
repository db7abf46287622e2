"""Processes with known coefficients, and slow answers for them that share no code with jdbayes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import interpolate, linalg, stats


@dataclass(frozen=True)
class Case:
    """Coefficients take `xp`, the array module, so that one formula serves NumPy and JAX."""

    drift: Callable
    sigma: Callable
    rate: Callable
    kernels: tuple  # of (weight, mean, sd)
    dt: float
    box: tuple

    def at(self, name, x):
        return getattr(self, name)(x, np) + np.zeros(np.shape(x))

    def process(self):
        import jax.numpy as jnp
        import numpyro.distributions as dist

        import jdbayes as jd

        weight, mean, sd = np.array(self.kernels).T
        return jd.Process(
            lambda x: self.drift(x, jnp),
            lambda x: self.sigma(x, jnp),
            lambda x: self.rate(x, jnp),
            dist.MixtureSameFamily(dist.Categorical(weight), dist.Normal(mean, sd)),
        )

    def share_above(self, size):
        return sum(w * stats.foldnorm.sf(size, abs(m) / s, scale=s) for w, m, s in self.kernels)

    def within(self, edge, power):
        """A moment of the jumps, with those larger than `edge` taken as zero."""
        sizes, width = np.linspace(-edge, edge, 2001, retstep=True)
        density = sum(w * stats.norm.pdf(sizes, m, s) for w, m, s in self.kernels)
        return np.trapezoid(sizes**power * density, dx=width)

    def _generator(self, count):
        nodes, width = np.linspace(*self.box, count, retstep=True)
        gaps = nodes - nodes[:, None]
        jumps = sum(w * stats.norm.pdf(gaps, m, s) for w, m, s in self.kernels)
        rates = self.at("rate", nodes)[:, None] * jumps * width
        for side in (-1, 1):
            move = self.at("sigma", nodes) ** 2 / width + side * self.at("drift", nodes)
            rates += np.eye(count, k=side) * move[:, None] / (2 * width)
        return nodes, width, rates - np.diag(rates.sum(1))

    def logpdf(self, x, y, count=601):
        """The exponential of a finite-difference generator, extrapolated from two grids."""
        values = []
        for nodes, width, rates in map(self._generator, (count, 2 * count - 1)):
            table = np.log(np.clip(linalg.expm(rates * self.dt) / width, 1e-30, None))
            values.append(interpolate.RectBivariateSpline(nodes, nodes, table).ev(x, y))
        return values[1] + (values[1] - values[0]) / 3

    def cdf(self, x, y, time):
        """The chance of being below each y (..., start), a time after the node nearest each x."""
        nodes, width, rates = self._generator(601)
        rows = linalg.expm(rates * time)[np.abs(nodes - x[:, None]).argmin(1)]
        return (rows * np.clip((y[..., None] - nodes) / width + 0.5, 0, 1)).sum(-1)

    def simulate(self, n, seed, length=250, substeps=128):
        """A list of stationary paths with n transitions in all."""
        rng, h = np.random.default_rng(seed), self.dt / substeps
        nodes, width, rates = self._generator(401)
        mass = np.abs(linalg.null_space(rates.T, 1e-13)[:, -1])
        x = rng.choice(nodes, n // length, p=mass / mass.sum())
        path = [x + width * rng.uniform(-0.5, 0.5, len(x))]
        (weight, mean, sd), late = np.array(self.kernels).T, 0.0
        for _ in range(length):
            x = path[-1] + late
            noise = np.sqrt(h) * rng.standard_normal((substeps, len(x)))
            for shock, threshold in zip(noise, rng.random(noise.shape) / h, strict=True):
                euler = x + h * self.drift(x, np) + self.sigma(x, np) * shock
                x = euler + h / 2 * (self.drift(euler, np) - self.drift(x, np))
                before, rate = x.copy(), self.rate(x, np)
                for i in np.flatnonzero(threshold < rate):
                    kernel = np.searchsorted(np.cumsum(weight), rng.random())
                    x[i] += rng.normal(mean[kernel], sd[kernel])
            # Half of the jumps at an observation's time follow it, or they would relax too little.
            late = (x - before) * (threshold < rate / 2)
            path.append(x - late)
        return list(np.transpose(path))


def pairs(paths):
    return np.concatenate([p[:-1] for p in paths]), np.concatenate([p[1:] for p in paths])


def merton_logpdf(change, dt, drift, sigma, rate, mean, sd):
    """The Poisson series for constant coefficients and normal jumps. Arguments broadcast."""
    return np.log(
        sum(
            stats.poisson.pmf(k, rate * dt)
            * stats.norm.pdf(change, drift * dt + k * mean, np.sqrt(sigma**2 * dt + k * sd**2))
            for k in range(int(12 + 6 * np.max(rate * dt)))
        )
    )


def _flat(value):
    return lambda x, xp: value


# The defaults were developed on these.
DEVELOPMENT = {
    "ou": Case(
        lambda x, xp: -x, _flat(0.6), _flat(0.4), ((0.6, 2, 0.4), (0.4, -2, 0.3)), 0.5, (-9, 10)
    ),
    "double_well": Case(
        lambda x, xp: x - x**3,
        _flat(0.7),
        _flat(0.4),
        ((0.5, -1.7, 0.25), (0.5, 1.5, 0.2)),
        0.25,
        (-5.5, 5.5),
    ),
    "spikes": Case(
        lambda x, xp: -x - xp.sin(2 * x),
        _flat(0.5),
        _flat(1.0),
        ((0.7, 0.8, 0.15), (0.3, 1.6, 0.3)),
        0.01,
        (-2.5, 8),
    ),
    "state_dependent": Case(
        lambda x, xp: -0.8 * x,
        lambda x, xp: 0.6 + 0.25 * xp.tanh(x),
        lambda x, xp: 0.6 / (1 + xp.exp(2 * x)),
        ((1.0, 2, 0.3),),
        0.2,
        (-4, 9),
    ),
    "no_jumps": Case(
        lambda x, xp: -x + 1.5 * xp.sin(2 * x), _flat(0.9), _flat(0.0), ((1.0, 0, 1),), 0.3, (-5, 5)
    ),
}
# No default was changed after looking at these.
HELD_OUT = {
    "kinked": Case(
        lambda x, xp: xp.where(x < 0, -2 * x, -0.4 * x),
        _flat(0.8),
        _flat(0.3),
        ((0.5, -1.6, 0.3), (0.3, 1.4, 0.2), (0.2, 2.6, 0.4)),
        0.15,
        (-6, 13),
    ),
    "crashes": Case(
        lambda x, xp: 1.2 * xp.tanh(-x) + 0.3,
        lambda x, xp: 0.5 + 0.15 * xp.cos(x),
        lambda x, xp: 0.25 + 0.2 * xp.tanh(x),
        ((0.8, -1.5, 0.3), (0.2, -2.8, 0.5)),
        0.3,
        (-11, 6),
    ),
    "heavy_tails": Case(
        lambda x, xp: -1.2 * x,
        _flat(0.5),
        _flat(0.5),
        ((0.6, 0, 0.7), (0.3, 0, 1.6), (0.1, 0, 3.5)),
        0.1,
        (-15, 15),
    ),
    "one_sided": Case(
        lambda x, xp: 0.5 - 0.8 * x,
        _flat(0.4),
        _flat(0.6),
        ((0.5, 0.6, 0.2), (0.3, 1.2, 0.35), (0.2, 2.2, 0.6)),
        0.05,
        (-1.5, 11),
    ),
    "mostly_small": Case(
        lambda x, xp: -x, _flat(0.6), _flat(2.0), ((0.92, 0, 0.2), (0.08, -1.5, 0.3)), 0.1, (-7, 4)
    ),
    "three_wells": Case(
        lambda x, xp: -0.4 * x - 1.3 * xp.sin(2.5 * x),
        _flat(0.9),
        _flat(0.2),
        ((0.5, 2.4, 0.3), (0.5, -2.4, 0.3)),
        0.1,
        (-10, 10),
    ),
    "loud_edges": Case(
        lambda x, xp: -1.5 * x,
        lambda x, xp: 0.5 + 0.6 * x**2 / (1 + x**2),
        _flat(0.3),
        ((1.0, -1.8, 0.4),),
        0.08,
        (-8, 4),
    ),
    "dead_zone": Case(
        lambda x, xp: -2 * (x - xp.clip(x, -1, 1)),
        _flat(0.7),
        _flat(0.15),
        ((0.7, 1.8, 0.15), (0.3, -2.2, 0.5)),
        0.2,
        (-6.5, 6),
    ),
    "ceiling": Case(
        lambda x, xp: 1 - xp.exp(xp.minimum(x, 3)),
        _flat(0.6),
        lambda x, xp: 0.5 / (1 + xp.exp(-2 * x)),
        ((1.0, -2, 0.6),),
        0.15,
        (-8, 3),
    ),
    "calm": Case(
        lambda x, xp: -x / (1 + 0.2 * xp.abs(x)),
        lambda x, xp: 0.8 - 0.2 * xp.tanh(2 * x),
        _flat(0.0),
        ((1.0, 0, 1),),
        0.4,
        (-6, 4.5),
    ),
}
CASES = DEVELOPMENT | HELD_OUT
