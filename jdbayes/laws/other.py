"""NumPyro distributions as laws of jump sizes."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from jdbayes.laws.clouds import Cloud, whole_line
from jdbayes.laws.normal import NormalMixture
from jdbayes.numerics import TINY


class OtherLaw(NamedTuple):
    """Any other NumPyro distribution."""

    law: dist.Distribution

    def density(self, size: Array) -> Array:
        size = size if self.law.event_shape else size[..., 0]
        inside = self.law.support(size)
        safe = jnp.where(inside, size, self.law.support.feasible_like(size))
        return jnp.where(inside, jnp.exp(self.law.log_prob(safe)), 0.0)

    def sample(self, key: Array) -> Array:
        return jnp.atleast_1d(self.law.sample(key))

    def below(self, point: Array) -> Array:
        inside, feasible = self.law.support(point), self.law.support.feasible_like(point)
        return jnp.where(inside, self.law.cdf(jnp.where(inside, point, feasible)), point > feasible)

    def share_above(self, size: Array, metric: None = None) -> Array:
        return 1 - self.below(size) + self.below(-size)

    def cloud(self, fineness: int = 1) -> Cloud:
        """Evenly spread about the bulk, and ever wider in the tails, of the unconstrained law."""
        d, onto = math.prod(self.law.shape()), dist.biject_to(self.law.support)
        draws = onto.inv(self.law.sample(jax.random.key(0), (256,))).reshape(256, d)
        marks = jax.lax.stop_gradient(jnp.quantile(draws, np.array([0.16, 0.5, 0.84]), axis=0))
        rule = whole_line(d, 3.3, fineness)
        free = marks[1] + 0.75 * (marks[2] - marks[0]) * np.sinh(rule.points)
        points = onto(free := free.reshape(-1, *self.law.shape()))
        logs = self.law.log_prob(points) + onto.log_abs_det_jacobian(free, points)
        density = jnp.exp(logs.reshape(len(free), -1).sum(1)) * np.cosh(rule.points).prod(1)
        return rule._replace(points=points.reshape(-1, d)).weighted(density)

    def mean_square(self) -> Array:
        """A rough figure that is finite for heavy tails too."""
        draws = self.law.sample(jax.random.key(0), (256,)).reshape(256, -1)
        return jnp.quantile(draws**2, 0.8, axis=0)


class DoubleExponential(dist.Distribution):
    """Upward with probability `p_up` and rate `eta_up`, or else downward with rate `eta_down`."""

    support = dist.constraints.real

    def __init__(self, p_up: Array, eta_up: Array, eta_down: Array) -> None:
        self.p_up, self.eta_up, self.eta_down = p_up, eta_up, eta_down
        super().__init__()

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        side, size = jax.random.uniform(key, (2, *sample_shape))
        return -jnp.log1p(-size) / jnp.where(side < self.p_up, self.eta_up, -self.eta_down)

    def _side(self, value: Array) -> tuple[Array, Array]:
        """The chance of being further out than the value, on its side, and that side's rate."""
        eta = jnp.where(value > 0, self.eta_up, self.eta_down)
        return jnp.where(value > 0, self.p_up, 1 - self.p_up) * jnp.exp(-eta * jnp.abs(value)), eta

    def log_prob(self, value: Array) -> Array:
        return jnp.log(jnp.multiply(*self._side(value)) + TINY)

    def cdf(self, value: Array) -> Array:
        beyond = self._side(value)[0]
        return jnp.where(value > 0, 1 - beyond, beyond)


def size_law(law: Any) -> Any:
    """Recognise normal laws and their mixtures, which convolve with diffusion in closed form."""
    if not isinstance(law, dist.Distribution):
        return law
    weight, kernel, d = jnp.ones(1), law, math.prod(law.shape())
    if isinstance(law, dist.MixtureSameFamily) and not law.batch_shape:
        weight, kernel = law.mixing_distribution.probs, law.component_distribution
    while isinstance(kernel, dist.Independent | dist.ExpandedDistribution):
        kernel = kernel.base_dist
    if not isinstance(kernel, dist.Normal | dist.MultivariateNormal):
        return OtherLaw(law)
    if isinstance(kernel, dist.MultivariateNormal):
        covariance = kernel.covariance_matrix
    elif law.shape():
        covariance = jnp.asarray(kernel.scale)[..., None] ** 2 * jnp.eye(d)
    else:
        return NormalMixture.scalar(weight, kernel.loc, kernel.scale)
    mean = jnp.broadcast_to(jnp.asarray(kernel.loc, float), (len(weight), d))
    covariance = jnp.broadcast_to(jnp.asarray(covariance, float), (len(weight), d, d))
    return NormalMixture(jnp.asarray(weight, float), mean, covariance)
