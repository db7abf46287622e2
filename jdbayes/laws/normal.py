"""Mixtures of normals, which convolve with diffusion in closed form."""

import math
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr
from jax.typing import ArrayLike
from scipy.stats import qmc

from jdbayes.laws.clouds import Cloud, joined, whole_line
from jdbayes.laws.draws import by_rejection, pick
from jdbayes.laws.truncated import normal_mass, truncated_moments
from jdbayes.matrices import apply, inverse_lower, outer
from jdbayes.numerics import Floats

SOBOL_POINTS = 1024


@cache
def _standard_points(d: int) -> Floats:
    return qmc.MultivariateNormalQMC([0.0] * d, rng=0).random(SOBOL_POINTS)


def normal_density(residual: Array, covariance: Array) -> Array:
    if residual.shape[-1] == 1:
        whiten = jax.lax.rsqrt(covariance)
    else:
        whiten = inverse_lower(jnp.linalg.cholesky(covariance))
    height = jnp.diagonal(whiten, 0, -2, -1).prod(-1) / (2 * math.pi) ** (residual.shape[-1] / 2)
    return height * jnp.exp(-(apply(whiten, residual) ** 2).sum(-1) / 2)


def share_outside(points: Array, weight: Array, size: Array, metric: Array) -> Array:
    # Sorted once, the points serve every size that this is mapped over.
    norm, weight = jax.lax.sort_key_val(jnp.linalg.norm(points @ metric.T, axis=-1), weight)
    return jnp.interp(size, norm, jnp.cumsum(weight[::-1])[::-1] - weight / 2, 1.0, 0.0)


class NormalMixture(NamedTuple):
    """Weights (k,), means (k, d) and covariances (k, d, d)."""

    weight: Array
    mean: Array
    covariance: Array

    @classmethod
    def scalar(cls, weight: ArrayLike, mean: ArrayLike, sd: ArrayLike) -> "NormalMixture":
        weight, mean, sd = jnp.broadcast_arrays(*jnp.atleast_1d(weight, mean, sd))
        return cls(1.0 * weight, 1.0 * mean[:, None], 1.0 * sd[:, None, None] ** 2)

    def signed(self) -> "NormalMixture":
        """Normal terms, some perhaps of negative weight, that add up to the law exactly."""
        return self

    def matched(self) -> "NormalMixture":
        """One normal for each kernel, with that kernel's mean and covariance."""
        return self

    def merged(self) -> "NormalMixture":
        """One normal with the whole law's mean and covariance."""
        mean = self.weight @ self.mean
        spread = self.covariance + outer(self.mean - mean, self.mean - mean)
        return NormalMixture(jnp.ones(1), mean[None], jnp.tensordot(self.weight, spread, 1)[None])

    def density(self, size: Array) -> Array:
        return normal_density(size[..., None, :] - self.mean, self.covariance) @ self.weight

    def sample(self, key: Array) -> Array:
        pick_key, noise_key = jax.random.split(key)
        kernel = pick(pick_key, self.weight)
        noise = jax.random.normal(noise_key, self.mean.shape[1:])
        if len(noise) == 1:
            return self.mean[kernel] + jnp.sqrt(self.covariance[kernel, 0]) * noise
        return self.mean[kernel] + jnp.linalg.cholesky(self.covariance)[kernel] @ noise

    def quadrature(self) -> tuple[Array, Array]:
        """Sobol points (point, d), kernel by kernel, and their weights."""
        d = self.mean.shape[1]
        points = self.mean[:, None] + _standard_points(d) @ jnp.linalg.cholesky(self.covariance).mT
        return points.reshape(-1, d), jnp.repeat(self.weight / SOBOL_POINTS, SOBOL_POINTS)

    def cloud(self, fineness: int = 1) -> Cloud:
        rule = whole_line(self.mean.shape[1], 6.5, fineness)
        rule = rule.weighted(jnp.exp(-(rule.points**2).sum(1) / 2))
        points = self.mean[:, None] + rule.points @ jnp.linalg.cholesky(self.covariance).mT
        return joined([rule._replace(points=own) for own in points], self.weight)

    def below(self, point: Array) -> Array:
        scores = jnp.subtract.outer(self.mean[:, 0], point).T * jax.lax.rsqrt(
            2 * self.covariance[:, 0, 0]
        )
        return jax.lax.erfc(scores) @ self.weight / 2

    def mean_within(self, radius: float) -> Array:
        """The mean of a scalar jump, with those larger than `radius` taken as zero."""
        kernels = self.mean[:, 0], jnp.sqrt(self.covariance[:, 0, 0]), -radius, radius
        return (self.weight * normal_mass(*kernels)) @ truncated_moments(*kernels)[0]

    def share_above(self, size: Array, metric: Array | None = None) -> Array:
        """The probability that |metric @ jump| exceeds `size`. Scalar jumps need no metric."""
        if metric is not None:
            return share_outside(*self.quadrature(), size, metric)
        mean, sd = self.mean[:, 0], jnp.sqrt(self.covariance[:, 0, 0])
        return self.weight @ (ndtr((mean - size) / sd) + ndtr((-mean - size) / sd))

    def mean_square(self) -> Array:
        """Of each coordinate."""
        return self.weight @ (self.mean**2 + jnp.diagonal(self.covariance, 0, 1, 2))


class HollowMixture(NamedTuple):
    """Normal kernels, each times 1 - exp(-z @ inv(hole) @ z / 2) and normalised again.

    The density is zero at the origin. The part removed from a kernel is itself normal, so the
    normaliser is exact, and so is the convolution with correlated diffusion, which is not true of
    a hole with a hard edge.
    """

    kernels: NormalMixture
    hole: Array

    def _removed(self) -> NormalMixture:
        """The share that the hole takes of each kernel, and its shape."""
        mean, covariance = self.kernels.mean, self.kernels.covariance
        whiten = inverse_lower(jnp.linalg.cholesky(covariance + self.hole))
        volume = jnp.diagonal(whiten, 0, 1, 2) * jnp.diagonal(jnp.linalg.cholesky(self.hole))
        share = volume.prod(1) * jnp.exp(-(apply(whiten, mean) ** 2).sum(1) / 2)
        gain = self.hole @ whiten.mT @ whiten
        return NormalMixture(share, apply(gain, mean), gain @ covariance)

    def _kept(self, size: Array) -> Array:
        whiten = inverse_lower(jnp.linalg.cholesky(self.hole))
        return -jnp.expm1(-(apply(whiten, size) ** 2).sum(-1) / 2)

    def _whole(self) -> NormalMixture:
        return self.kernels._replace(weight=self.kernels.weight / (1 - self._removed().weight))

    def signed(self) -> NormalMixture:
        whole, removed = self._whole(), self._removed()
        removed = removed._replace(weight=-whole.weight * removed.weight)
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), whole, removed)

    def matched(self) -> NormalMixture:
        whole, removed = self.kernels, self._removed()
        excess, gap = (removed.weight / (1 - removed.weight))[:, None], whole.mean - removed.mean
        widening = whole.covariance - removed.covariance - outer((1 + excess) * gap, gap)
        covariance = whole.covariance + excess[..., None] * widening
        return NormalMixture(whole.weight, whole.mean + excess * gap, covariance)

    def density(self, size: Array) -> Array:
        return self._whole().density(size) * self._kept(size)

    def sample(self, key: Array) -> Array:
        return by_rejection(key, len(self.hole), self._whole().sample, self._kept)

    def cloud(self, fineness: int = 1) -> Cloud:
        whole = self._whole().cloud(fineness)
        return whole.weighted(self._kept(whole.points))

    def quadrature(self) -> tuple[Array, Array]:
        points = self.kernels.quadrature()[0]
        kept = self._kept(points).reshape(-1, SOBOL_POINTS)
        return points, (kept * (self.kernels.weight / kept.sum(1))[:, None]).ravel()

    def share_above(self, size: Array, metric: Array) -> Array:
        return share_outside(*self.quadrature(), size, metric)

    def mean_square(self) -> Array:
        return self.matched().mean_square()


type Mixture = NormalMixture | HollowMixture


class ScaledLaw(NamedTuple):
    """The law of factor * jump. Work on `law` is shared when this is mapped over factors."""

    law: Mixture
    factor: Array

    def density(self, size: Array) -> Array:
        return self.law.density(size / self.factor) / self.factor ** size.shape[-1]

    def sample(self, key: Array) -> Array:
        return self.factor * self.law.sample(key)

    def quadrature(self) -> tuple[Array, Array]:
        points, weight = self.law.quadrature()
        return self.factor * points, weight

    def cloud(self, fineness: int = 1) -> Cloud:
        plain = self.law.cloud(fineness)
        return plain._replace(points=self.factor * plain.points)

    def share_above(self, size: Array, metric: Array) -> Array:
        return self.law.share_above(size / self.factor, metric)

    def _scaled(self, terms: NormalMixture) -> NormalMixture:
        return NormalMixture(
            terms.weight, self.factor * terms.mean, self.factor**2 * terms.covariance
        )

    def signed(self) -> NormalMixture:
        return self._scaled(self.law.signed())

    def matched(self) -> NormalMixture:
        return self._scaled(self.law.matched())

    def mean_square(self) -> Array:
        return self.factor**2 * self.law.mean_square()
