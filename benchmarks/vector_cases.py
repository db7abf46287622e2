"""Processes in several dimensions with known coefficients, simulated without jdbayes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special


@dataclass(frozen=True)
class VectorCase:
    """The drift takes states (..., d) and the array module. Sigma is a lower root, which `noise`
    scales. Kernels are (weight, mean, covariance)."""

    drift: Callable
    sigma: np.ndarray
    rate: float
    kernels: tuple
    dt: float
    noise: Callable = lambda x, xp: 1.0 + 0 * x[..., 0]

    def process(self):
        import jax.numpy as jnp
        import numpyro.distributions as dist

        import jdbayes as jd

        weight, mean, covariance = map(np.array, zip(*self.kernels, strict=True))
        kernels = dist.MultivariateNormal(mean, covariance + 1e-10 * np.eye(len(self.sigma)))
        return jd.Process(
            lambda x: self.drift(x, jnp),
            lambda x: self.noise(x, jnp) * self.sigma,
            self.rate,
            dist.MixtureSameFamily(dist.Categorical(weight), kernels),
        )

    def jumps(self, count, rng):
        picks = rng.choice(len(self.kernels), count, p=[kernel[0] for kernel in self.kernels])
        every = [rng.multivariate_normal(mean, cov, count) for _, mean, cov in self.kernels]
        return np.array(every)[picks, np.arange(count)]

    def advance(self, x, rng, substeps=64):
        """States (n, d), one dt later."""
        h = self.dt / substeps
        for _ in range(substeps):
            shock = np.sqrt(h) * rng.standard_normal(x.shape) @ self.sigma.T
            euler = x + h * self.drift(x, np) + self.noise(x, np)[:, None] * shock
            x = euler + h / 2 * (self.drift(euler, np) - self.drift(x, np))
            if (hit := rng.random(len(x)) < self.rate * h).any():
                x[hit] += self.jumps(hit.sum(), rng)
        return x

    def simulate(self, n, seed, length=250):
        """A list of paths, near stationarity, with n transitions in all."""
        rng, path = np.random.default_rng(seed), [np.zeros((n // length, len(self.sigma)))]
        for _ in range(length + 30):
            path.append(self.advance(path[-1], rng))
        return list(np.swapaxes(path[30:], 0, 1))


def linear_logpdf(case, x, y, noise=1.0, rate=None, reach=40, nodes=161):
    """For a linear drift in the plane and constant noise, from the characteristic function.

    Arrays of a factor on the noise, and of the rate, give leading axes.
    """
    pull = case.drift(np.eye(2), np).T
    axis, width = np.linspace(-reach, reach, nodes, retstep=True)
    omega, jumps, spread = np.stack(np.meshgrid(axis, axis), -1), 0, 0
    for time, weight in zip(*special.roots_sh_legendre(16), strict=True):
        u = omega @ linalg.expm(pull * case.dt * time)
        jump = sum(w * np.exp(1j * u @ m - (u @ c * u).sum(-1) / 2) for w, m, c in case.kernels)
        jumps += weight * case.dt * (jump - 1)
        spread += weight * case.dt * ((u @ case.sigma) ** 2).sum(-1) / 2
    rate = case.rate if rate is None else rate
    transform = np.exp(np.multiply.outer(rate, jumps) - np.multiply.outer(np.square(noise), spread))
    waves = np.exp(1j * (x @ linalg.expm(pull * case.dt).T - y)[..., None] * axis)
    density = np.einsum("...ij,ni,nj->...n", transform, waves[:, 1], waves[:, 0], optimize=True)
    return np.log(density.real * (width / 2 / np.pi) ** 2)


def _correlated(sds, correlation):
    lags = np.abs(np.subtract.outer(*2 * [np.arange(len(sds))]))
    return np.linalg.cholesky(np.outer(sds, sds) * correlation**lags)


def rotating(d):
    """A spiral whose pull stiffens outward, correlated noise, and two clusters of jumps."""
    turn = np.eye(d, k=-1) - np.eye(d, k=1)
    turn *= 1.2 / np.abs(np.linalg.eigvals(turn)).max()

    def drift(x, xp):
        return x @ turn.T - x * (0.7 + 0.3 / d * (x**2).sum(-1, keepdims=True))

    means = np.array([[1.8, 0.9, -0.8, 0.6, 0.0], [-0.9, -1.9, 0.0, 0.9, -1.0]])[:, :d]
    kernels = (0.6, means[0], 0.09 * np.eye(d)), (0.4, means[1], 0.06 * np.eye(d))
    return VectorCase(drift, _correlated(np.linspace(0.7, 0.5, d), 0.4), 0.4, kernels, 0.2)


LINEAR = VectorCase(
    lambda x, xp: x @ np.array([[-1.0, -1.5], [1.5, -1.0]]).T,
    np.array([[0.8, 0.0], [0.4, 0.6]]),
    0.5,
    (
        (0.7, np.array([1.8, -1.2]), np.array([[0.2, 0.05], [0.05, 0.1]])),
        (0.3, np.array([0.0, 2.2]), np.diag([0.0, 0.15])),
    ),
    0.25,
)
VECTOR_CASES = {
    "linear": LINEAR,
    **{f"rotating{d}": rotating(d) for d in (2, 3, 5)},
    # Each jump moves one coordinate, and the noise varies with the state.
    "oscillator": VectorCase(
        lambda x, xp: xp.stack(
            [x[..., 0] - x[..., 0] ** 3 / 2 - x[..., 1], xp.tanh(x[..., 0]) - 0.8 * x[..., 1]], -1
        ),
        _correlated([0.6, 0.4], -0.5),
        0.5,
        (
            (0.5, np.array([-1.7, 0.0]), np.diag([0.1, 0.0])),
            (0.5, np.zeros(2), np.diag([0.0, 1.5])),
        ),
        0.15,
        lambda x, xp: 1 + 0.25 * xp.tanh(x[..., 1]),
    ),
}
