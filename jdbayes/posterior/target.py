"""The posterior density in whitened coordinates."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.numerics import Floats, compiled
from jdbayes.posterior.coordinates import Prior, Whitening, realise, unwhiten
from jdbayes.priors.frame import Frame


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Space:
    """A prior and its coordinates."""

    frame: Frame
    whitening: Whitening
    model: Prior = jax.tree.static()

    def unwhiten(self, z: Array) -> tuple[Array, Array]:
        return unwhiten(self.model, self.frame, self.whitening, z)

    def realise(self, theta: Array) -> tuple[Dynamics, dict[str, Array]]:
        return realise(self.model, self.frame, self.whitening.by_site(theta))

    def dynamics(self, theta: Array) -> Dynamics:
        return self.realise(theta)[0]


def _kernel_moments(dynamics: Dynamics, frame: Frame) -> Array:
    """Each jump kernel's expected count, times 1, its mean and its mean square."""
    centre = jnp.atleast_1d(frame.centre)
    if not (dynamics.has_jumps and dynamics.is_normal_mixture(centre)):
        return jnp.zeros(0)
    sizes = dynamics.mixture_at(centre)
    mean, variance = sizes.mean[:, 0] / frame.edge, sizes.covariance[:, 0, 0] / frame.edge**2
    count = dynamics.rate_at(centre) * frame.dt * sizes.weight
    return jnp.concatenate([count, count * mean, count * (mean**2 + variance)])


class Tilt(NamedTuple):
    """A linear model of a grid's error in the log likelihood, which is added to cancel it.

    It is linear in theta, and in the jump kernels' moments because the error is far from linear
    in their log masses.
    """

    slope: Floats
    moment_slope: Floats

    @classmethod
    def zero(cls, space: Space) -> "Tilt":
        size = sum(value.size for value in space.whitening.loc.values())
        return cls(np.zeros(size), np.zeros(_moments.eval_shape(space, np.zeros(size)).shape))


@compiled
def _moments(space: Space, theta: Array) -> Array:
    return _kernel_moments(space.dynamics(theta), space.frame)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Target:
    space: Space
    likelihood: Any
    tilt: Tilt

    def log_likelihood(self, theta: Array, dynamics: Dynamics) -> Array:
        moments = _kernel_moments(dynamics, self.space.frame)
        correction = self.tilt.slope @ theta + self.tilt.moment_slope @ moments
        return self.likelihood.log_likelihood(dynamics) + correction

    def potential(self, z: Array) -> Array:
        """Minus the log posterior density."""
        theta, log_prior = self.space.unwhiten(z)
        return -log_prior - self.log_likelihood(theta, self.space.dynamics(theta))

    def likelihood_slope(self, theta: Floats) -> tuple[float, Floats]:
        """The log likelihood and its gradient in theta."""
        value, slope = _likelihood_slope(self, theta)
        return float(value), np.asarray(slope)

    def evaluate(self, z: Floats) -> tuple[float, Floats]:
        """The potential and its gradient, from two pieces that each compile once for many uses."""
        value, slope = self.likelihood_slope(self.theta(z))
        _, log_prior, gradient = _prior_slope(self.space, z, slope)
        total = float(log_prior) + value
        return -total if np.isfinite(total) else np.inf, -np.asarray(gradient)

    def theta(self, z: Floats) -> Floats:
        if z.ndim > 1:
            return np.array([self.theta(row) for row in z])
        return np.asarray(_prior_slope(self.space, z, z)[0])


@compiled
def _prior_slope(space: Space, z: Array, slope: Array) -> tuple[Array, Array, Array]:
    """theta, the log prior, and the gradient in z of log prior + slope @ theta."""
    (theta, log_prior), pull_back = jax.vjp(space.unwhiten, z)
    return theta, log_prior, pull_back((slope, 1.0))[0]


@compiled
def _likelihood_slope(target: Target, theta: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(lambda t: target.log_likelihood(t, target.space.dynamics(t)))(theta)
