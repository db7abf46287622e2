"""The posterior density in whitened coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.batching import on_accelerator
from jdbayes.compiled_code import compiled
from jdbayes.dynamics import Dynamics
from jdbayes.markov import Kernel
from jdbayes.numerics import Floats
from jdbayes.posterior.coordinates import Prior, Whitening, non_centred, realise, unwhiten
from jdbayes.posterior.first_points import FirstPoints
from jdbayes.posterior.rounding import Rounding, as_rounded
from jdbayes.priors.frame import Frame

BUMPS = 16
REMEMBERED = 256


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Space:
    """A prior, its coordinates, and the rounding through which its processes are seen. Paths that
    start in the stationary law have `first_points`."""

    frame: Any
    whitening: Whitening
    rounding: Rounding | None
    model: Prior = jax.tree.static()
    first_points: FirstPoints | None = None

    @classmethod
    def non_centred(cls, model: Prior, frame: Any) -> "Space":
        return cls(frame, non_centred(model, frame), None, model)

    @property
    def unrounded(self) -> "Space":
        return replace(self, rounding=None)

    @property
    def sticks(self) -> int:
        """Of a learned jump mixture, which is the only law with a hole; or else 0."""
        return np.size(self.whitening.loc.get("jump_masses", ()))

    @property
    def size(self) -> int:
        return sum(value.size for value in self.whitening.loc.values())

    def prior_sds(self, hyper_shift: Floats) -> dict[str, Floats]:
        """Of the coefficient vectors, in a non-centred space, with the hyperparameters moved."""
        z = np.where(self.whitening.mask("hyper"), hyper_shift, 1.0)
        return self.whitening.by_site(np.asarray(_prior_slope(jax.device_put(self), z, z)[0]))

    @jax.jit  # so that the functions built on it share one trace
    def unwhiten(self, z: Array) -> tuple[Array, Array]:
        return unwhiten(self.model, self.frame, self.whitening, z)

    def realise(self, theta: Array) -> tuple[Any, dict[str, Array]]:
        return realise(self.model, self.frame, self.whitening.by_site(theta))

    def process(self, theta: Array) -> Any:
        return self.realise(theta)[0]

    def dynamics(self, theta: Array) -> Any:
        """The process as the data show it, for the likelihoods."""
        if isinstance(process := self.process(theta), Kernel):
            return process
        return as_rounded(process.finite(self.frame.dt), self.rounding, self.frame)


def _jump_features(dynamics: Dynamics, frame: Frame) -> Array:
    """The jumps expected under each of a row of normal bumps that covers all sizes. Then those from
    each kernel: alone, and times its size and its width."""
    centre = jnp.atleast_1d(frame.centre)
    if len(centre) > 1 or not (dynamics.has_jumps and dynamics.has_closed_form(centre)):
        return jnp.zeros(0)
    at = jnp.arcsinh(frame.reach / frame.edge) * np.linspace(-1, 1, BUMPS)[:, None]
    bump, width = frame.edge * jnp.sinh(at), frame.edge * jnp.cosh(at) * (at[1] - at[0])
    sizes = dynamics.mixture_at(centre).matched()
    narrowing = jax.lax.rsqrt(1 + sizes.covariance[:, 0, 0] / width**2)
    overlap = narrowing * jnp.exp(-(((sizes.mean[:, 0] - bump) * narrowing / width) ** 2) / 2)
    mean, variance = sizes.mean[:, 0] / frame.edge, sizes.covariance[:, 0, 0] / frame.edge**2
    own = sizes.weight * jnp.stack([mean**0, jnp.arcsinh(mean), jnp.arcsinh(jnp.sqrt(variance))])
    return dynamics.rate_at(centre) * frame.dt * jnp.append(overlap @ sizes.weight, own)


class Tilt(NamedTuple):
    """A linear model of the error in a log likelihood, which is added to cancel it.

    It is linear in theta, but sees a scalar jump mixture through expected numbers of jumps, which
    stay bounded while the kernels trade places. It levels off at `limit` either side of `centre`,
    far outside the posterior, so it cannot draw a chain away.
    """

    slope: Floats
    jump_slope: Floats
    centre: float = 0.0
    limit: float = 1e15

    @classmethod
    def zero(cls, space: Space) -> "Tilt":
        theta = space.whitening.flat_loc
        return cls(np.zeros_like(theta), np.zeros(_features.eval_shape(space, theta).shape[0]))


@partial(compiled, tiny=True)
def _features(space: Space, theta: Array) -> Array:
    values, pull_back = jax.vjp(lambda at: _jump_features(space.dynamics(at), space.frame), theta)
    return jnp.column_stack([values, *jax.vmap(pull_back)(jnp.eye(len(values)))])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Target:
    space: Space
    likelihood: Any
    tilt: Tilt | None = None

    @jax.jit  # so that the functions built on it share one trace
    def log_likelihood(self, theta: Array) -> Array:
        dynamics, tilt = self.space.dynamics(theta), self.tilt
        total = self.likelihood.log_likelihood(dynamics)
        if (first := self.space.first_points) is not None:
            total += first.log_density(self.space.unrounded.dynamics(theta))
        if tilt is None:
            return total
        features = _jump_features(dynamics, self.space.frame)
        linear = tilt.slope @ theta + tilt.jump_slope @ features - tilt.centre
        return total + tilt.limit * jnp.tanh(linear / tilt.limit)

    def quickened(self) -> "Target":
        """With the likelihood's inner loops in single precision, if it has such a form. A GPU would
        take that as leave to multiply matrices in still less."""
        if on_accelerator() or not hasattr(self.likelihood, "in_single_precision"):
            return self
        return replace(self, likelihood=self.likelihood.in_single_precision())

    def given(self, bridge: Any) -> "Target":
        """The posterior given imputed paths, if there are any."""
        return self if bridge is None else replace(self, likelihood=self.likelihood.given(bridge))

    def potential(self, z: Array) -> Array:
        """Minus the log posterior density."""
        theta, log_prior = self.space.unwhiten(z)
        return -log_prior - self.log_likelihood(theta)

    @cached_property
    def _on_device(self) -> "Target":
        """Copied once: a call with NumPy leaves spends longer copying them than computing."""
        return jax.device_put(self)

    @cached_property
    def _slopes(self) -> dict[bytes, tuple[float, Floats]]:
        return {}

    def likelihood_slope(self, theta: Floats) -> tuple[float, Floats]:
        """The log likelihood and its gradient in theta. Checks come back to the same few draws, so
        the latest are remembered."""
        if (found := self._slopes.get(key := theta.tobytes())) is None:
            value, slope = _likelihood_slope(self._on_device, theta)
            if len(self._slopes) > REMEMBERED:
                self._slopes.clear()
            found = self._slopes[key] = float(value), np.asarray(slope)
        return found

    def jump_features(self, theta: Floats) -> Floats:
        """A row for each that a tilt sees: its value, then its gradient."""
        return np.asarray(_features(self._on_device.space, theta))

    def evaluate(self, z: Floats) -> tuple[float, Floats]:
        """The potential and its gradient, from two pieces that each compile once for many uses."""
        value, slope = self.likelihood_slope(self.theta(z))
        _, log_prior, gradient = _prior_slope(self._on_device.space, z, slope)
        total = float(log_prior) + value
        return -total if np.isfinite(total) else np.inf, -np.asarray(gradient)

    def slope_in_z(self, z: Floats, slope: Floats) -> Floats:
        """A gradient in theta, as one in z."""
        space = self._on_device.space
        return np.subtract(*(np.asarray(_prior_slope(space, z, s)[2]) for s in (slope, 0 * slope)))

    def theta(self, z: Floats) -> Floats:
        if z.ndim > 1:
            return np.array([self.theta(row) for row in z])
        return np.asarray(_prior_slope(self._on_device.space, z, z)[0])


@partial(compiled, tiny=True)
def _prior_slope(space: Space, z: Array, slope: Array) -> tuple[Array, Array, Array]:
    """theta, the log prior, and the gradient in z of log prior + slope @ theta."""
    (theta, log_prior), pull_back = jax.vjp(space.unwhiten, z)
    return theta, log_prior, pull_back((slope, 1.0))[0]


@compiled
def _likelihood_slope(target: Target, theta: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(target.log_likelihood)(theta)
