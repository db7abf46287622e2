"""The coefficients of one jump diffusion: all that a likelihood knows of a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import ndtr
from jax.typing import ArrayLike

from jdbayes.numerics import TINY, eliminate

type Coefficient = ArrayLike | Callable[[Array], ArrayLike]


def normal_parts(residual: Array, covariance: Array) -> tuple[Array, Array]:
    """The exponent of a centred normal density, and the factor in front of it."""
    if residual.shape[-1] == 1:  # one root serves both parts
        precision = jax.lax.rsqrt(covariance[..., 0, 0])
        return -0.5 * (residual[..., 0] * precision) ** 2, precision / math.sqrt(2 * math.pi)
    solved, pivots = eliminate(covariance, residual)
    volume = math.prod(2 * math.pi * pivot for pivot in pivots)
    return -0.5 * (residual * solved).sum(-1), jax.lax.rsqrt(volume)


class NormalMixture(NamedTuple):
    """A law of jump sizes: weights (k,), means (k, d) and covariances (k, d, d)."""

    weight: Array
    mean: Array
    covariance: Array

    @classmethod
    def scalar(cls, weight: ArrayLike, mean: ArrayLike, sd: ArrayLike) -> "NormalMixture":
        weight, mean, sd = jnp.broadcast_arrays(*jnp.atleast_1d(weight, mean, sd))
        return cls(1.0 * weight, 1.0 * mean[:, None], 1.0 * sd[:, None, None] ** 2)

    def density(self, size: Array) -> Array:
        exponent, factor = normal_parts(size[..., None, :] - self.mean, self.covariance)
        return (self.weight * factor * jnp.exp(exponent)).sum(-1)

    def sample(self, key: Array) -> Array:
        pick_key, noise_key = jax.random.split(key)
        pick = jax.random.categorical(pick_key, jnp.log(self.weight + TINY))
        return jax.random.multivariate_normal(noise_key, self.mean[pick], self.covariance[pick])

    def share_above(self, size: Array) -> Array:
        """The probability that a scalar jump exceeds `size` in magnitude."""
        mean, sd = self.mean[:, 0], jnp.sqrt(self.covariance[:, 0, 0])
        return self.weight @ (ndtr((mean - size) / sd) + ndtr((-mean - size) / sd))

    def mean_square(self) -> Array:
        return self.weight @ ((self.mean**2).sum(-1) + jnp.trace(self.covariance, 0, 1, 2))


class OtherLaw(NamedTuple):
    """Any other NumPyro distribution of jump sizes."""

    law: dist.Distribution

    def density(self, size: Array) -> Array:
        size = size if self.law.event_shape else size[..., 0]
        inside = self.law.support(size)
        safe = jnp.where(inside, size, self.law.support.feasible_like(size))
        return jnp.where(inside, jnp.exp(self.law.log_prob(safe)), 0.0)

    def sample(self, key: Array) -> Array:
        return jnp.atleast_1d(self.law.sample(key))

    def share_above(self, size: Array) -> Array:
        def below(point: Array) -> Array:
            inside = self.law.support(point)
            feasible = self.law.support.feasible_like(point)
            return jnp.where(
                inside, self.law.cdf(jnp.where(inside, point, feasible)), point > feasible
            )

        return 1 - below(size) + below(-size)

    def mean_square(self) -> Array:
        """A rough figure that is finite for heavy tails too."""
        return jnp.quantile(self.law.sample(jax.random.key(0), (256,)) ** 2, 0.8)


def size_law(law: Any) -> NormalMixture | OtherLaw:
    """Recognise normal laws and their mixtures, which convolve with diffusion in closed form."""
    if isinstance(law, NormalMixture):
        return law
    weight, kernel = jnp.ones(1), law
    if isinstance(law, dist.MixtureSameFamily):
        weight, kernel = law.mixing_distribution.probs, law.component_distribution
    if isinstance(kernel, dist.Normal):
        return NormalMixture.scalar(weight, kernel.loc, kernel.scale)
    if isinstance(kernel, dist.MultivariateNormal):
        (d,) = kernel.event_shape
        covariance = jnp.broadcast_to(kernel.covariance_matrix, (len(weight), d, d))
        return NormalMixture(weight, jnp.broadcast_to(kernel.loc, (len(weight), d)), covariance)
    return OtherLaw(law)


def _at(coefficient: Any, state: Array) -> Any:
    if not callable(coefficient) or isinstance(coefficient, dist.Distribution):
        return coefficient
    return coefficient(state[0] if state.shape == (1,) else state)


@dataclass(frozen=True, eq=False)
class Dynamics:
    """dX = drift(X) dt + sigma(X) dW + jumps at rate(X) with law sizes(X), not compensated.

    Each coefficient is a constant or a function of one state. The methods take a state of shape
    (d,); a scalar process's functions are handed a scalar.
    """

    drift: Coefficient = 0.0
    sigma: Coefficient = 1.0
    rate: Coefficient = 0.0
    sizes: Any = None

    @property
    def has_jumps(self) -> bool:
        return self.sizes is not None

    def is_normal_mixture(self, state: Array) -> bool:
        return not self.has_jumps or isinstance(self.sizes_at(state), NormalMixture)

    def drift_at(self, state: Array) -> Array:
        return jnp.zeros_like(state) + jnp.asarray(_at(self.drift, state))

    def sigma_at(self, state: Array) -> Array:
        sigma = jnp.asarray(_at(self.sigma, state), float)
        return sigma if sigma.ndim == 2 else sigma * jnp.eye(len(state))

    def rate_at(self, state: Array) -> Array:
        return jnp.asarray(_at(self.rate, state) if self.has_jumps else 0.0, float)

    def sizes_at(self, state: Array) -> NormalMixture | OtherLaw:
        return size_law(_at(self.sizes, state))

    def mixture_at(self, state: Array) -> NormalMixture:
        sizes = self.sizes_at(state)
        if not isinstance(sizes, NormalMixture):
            raise ValueError(
                f"This needs jump sizes that are normal or a mixture of normals, not "
                f"{type(sizes.law).__name__}. Approximate the law by a MixtureSameFamily of them."
            )
        return sizes
