"""Laws on a compact set J that excludes the origin."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg

from jdbayes.laws.clouds import Cloud, interval, two_sided
from jdbayes.laws.derived import CloudLaw
from jdbayes.laws.normal import NormalMixture
from jdbayes.laws.truncated import FLOOR, normal_mass, truncated_moments, truncated_sample
from jdbayes.numerics import TINY, Floats, Leaf


class JumpSet(NamedTuple):
    """The sizes whose largest coordinate, in magnitude, is between `hole` and `reach`."""

    hole: float
    reach: float
    dimension: int

    def boxes(self) -> tuple[Floats, Floats]:
        """The lower and upper corners of the 2d disjoint boxes that make it up."""
        axis = np.arange(self.dimension)
        high = np.where(axis < axis[:, None], self.hole, self.reach)
        low = np.where(axis == axis[:, None], self.hole, -high)
        return np.vstack([low, -high]), np.vstack([high, -low])

    def holds(self, size: Leaf) -> Leaf:
        largest = abs(size).max(-1)
        return (self.hole <= largest) & (largest <= self.reach)

    def masses(self, mean: Leaf, sd: Leaf) -> list[Array]:
        """In each box, of normals with independent coordinates, which are the first axis."""
        return [
            math.prod(normal_mass(mean[i], sd[i], low[i], high[i]) for i in range(len(low)))  # type: ignore[misc]
            for low, high in zip(*self.boxes(), strict=True)
        ]

    def rule(self, fineness: int) -> Cloud:
        """Quadrature, with weights that add up to its volume."""
        count, groups = {1: (48, 12), 2: (12, 3)}.get(self.dimension, (5, 2))
        sides = two_sided(interval(self.hole, self.reach, count * fineness, groups))
        if self.dimension == 1:
            return sides
        middle = interval(-self.hole, self.hole, -(-count // 3) * fineness, 1)
        points, weight = (np.concatenate([sides[i], middle[i]]) for i in (0, 1))
        fine = linalg.block_diag(sides.fine, middle.fine)
        signs = np.stack([points[:, 0] >= 0, points[:, 0] < 0]).astype(float)
        whole = Cloud(points, weight, fine, signs).power(self.dimension)
        keep = self.holds(whole.points)
        fine = whole.fine[:, keep]
        return Cloud(
            whole.points[keep], whole.weight[keep], fine[fine.any(1)], whole.coarse[:, keep]
        )


@dataclass(frozen=True)
class TruncatedMixture(CloudLaw):
    """Round normal kernels, with means (k, d), each cut to `support` and normalised again."""

    weight: Array
    mean: Array
    sd: Array
    support: JumpSet

    def _masses(self) -> Array:
        """(kernel, box)."""
        return (
            jnp.stack(self.support.masses(self.mean.T, self.mean.shape[1] * [self.sd]), 1) + FLOOR
        )

    def _heights(self) -> Array:
        return self.weight / self._masses().sum(1)

    def density(self, size: Array) -> Array:
        kernels = jax.scipy.stats.norm.pdf(size[..., None, :], self.mean, self.sd[:, None]).prod(-1)
        return self.support.holds(size) * (kernels @ self._heights())

    def log_blurred(self, move: Array, variance: Array) -> Array:
        """The exact log density, at moves (n, d), of a jump plus noise with these variances."""
        move, noise = move.T[:, None], variance.T[:, None]
        mean, own = self.mean.T[..., None], self.sd[:, None] ** 2
        precision = jax.lax.rsqrt(noise + own)
        given = mean + own * precision**2 * (move - mean), jnp.sqrt(own * noise) * precision
        heights = self._heights()[:, None] * sum(self.support.masses(*given))
        kernels = (
            precision / math.sqrt(2 * math.pi) * jnp.exp(-(((move - mean) * precision) ** 2) / 2)
        )
        return jnp.log((heights * math.prod(kernels)).sum(0) + TINY)

    def sample(self, key: Array) -> Array:
        pick_key, size_key = jax.random.split(key)
        total = jnp.cumsum(self._heights()[:, None] * self._masses())
        pick = (total[:-1] < total[-1] * jax.random.uniform(pick_key)).sum()
        (kernel, box), corners = jnp.divmod(pick, 2 * self.mean.shape[1]), self.support.boxes()
        return truncated_sample(
            size_key, self.mean[kernel], self.sd[kernel], *jnp.array(corners)[:, box]
        )

    def cloud(self, fineness: int = 1) -> Cloud:
        rule = self.support.rule(fineness)
        return rule.weighted(self.density(rule.points))

    def matched(self) -> NormalMixture:
        """One normal for each kernel; in one dimension, for each side of each."""
        shares, d = self._masses() / self._masses().sum(1, keepdims=True), self.mean.shape[1]
        kernels = self.mean[:, None], self.sd[:, None, None]
        mean, variance = truncated_moments(*kernels, *self.support.boxes())
        parts = NormalMixture(shares, mean, variance[..., None] * np.eye(d))
        if d > 1:
            parts = jax.vmap(NormalMixture.merged)(parts)
        parts = parts._replace(weight=self.weight[:, None] * parts.weight)
        return jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:]), parts)

    def signed(self) -> NormalMixture:
        """Only for several jumps in one step: a lone one has `log_blurred`."""
        return self.matched()

    def below(self, point: Array) -> Array:
        (hole, reach, _), heights = self.support, self._heights()
        low = jnp.where(point > 0, hole, -reach)
        high = jnp.clip(point, low, low + reach - hole)
        parts = zip(heights, self.mean[:, 0], self.sd, strict=True)
        within = sum(height * normal_mass(mean, sd, low, high) for height, mean, sd in parts)
        return within + (point > 0) * (heights @ self._masses()[:, 1])

    def mean_within(self, radius: float) -> Array:
        ends = (np.clip(corner, -radius, radius) for corner in self.support.boxes())
        kernels = self.mean[:, 0], self.sd, *ends
        return (normal_mass(*kernels) * truncated_moments(*kernels)[0]).sum(0) @ self._heights()

    def share_above(self, size: Array, metric: Array | None = None) -> Array:
        if metric is None:
            return 1 - self.below(size) + self.below(-size)
        return super().share_above(size, metric)


@dataclass(frozen=True)
class ExponentiatedLaw(CloudLaw):
    """A density on `support` in proportion to the exponential of a function of one size."""

    exponent: Callable[[Array], Array]
    support: JumpSet

    def _heights(self, rule: Cloud) -> Array:
        return jnp.exp(jax.vmap(self.exponent)(rule.points))

    def cloud(self, fineness: int = 1) -> Cloud:
        rule = self.support.rule(fineness)
        return rule.weighted(self._heights(rule))

    def density(self, size: Array) -> Array:
        rule = self.support.rule(1)
        height = jnp.exp(jnp.vectorize(self.exponent, signature="(d)->()")(size))
        return self.support.holds(size) * height / (rule.weight @ self._heights(rule))

    def sample(self, key: Array) -> Array:
        ceiling, (_, reach, d) = 2 * self._heights(self.support.rule(2)).max(), self.support

        def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            key, size_key, keep_key = jax.random.split(state[0], 3)
            size = jax.random.uniform(size_key, (d,), minval=-reach, maxval=reach)
            height = self.support.holds(size) * jnp.exp(self.exponent(size))
            return key, size, ceiling * jax.random.uniform(keep_key) > height

        start = key, jnp.zeros(d), jnp.array(True)
        return jax.lax.while_loop(lambda state: state[2], attempt, start)[1]
