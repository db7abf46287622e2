"""Laws on a compact set J that excludes the origin."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg, stats

from jdbayes.laws.clouds import Cloud, interval, two_sided
from jdbayes.laws.derived import CloudLaw
from jdbayes.laws.draws import by_rejection, pick
from jdbayes.laws.normal import NormalMixture
from jdbayes.laws.truncated import (
    FLOOR,
    beyond,
    mass_between,
    normal_mass,
    truncated_draw,
    truncated_moments,
    truncated_sample,
)
from jdbayes.numerics import TINY, Floats, Leaf

# With more, a product rule is too large, and each kernel has Sobol points in each box.
MOST_AXES = 3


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

    def masses(self, mean: Leaf, sd: Leaf) -> Array:
        """(box, ...) for normals with independent coordinates, which are their first axis."""
        edges = np.array([-self.reach, -self.hole, self.hole, self.reach])
        scores = (edges.reshape(-1, *jnp.ndim(mean) * [1]) - mean) / sd
        tails = beyond(scores)

        def between(axis: int, *ends: float) -> Array:
            low, high = np.searchsorted(edges, ends)
            return mass_between(
                scores[low, axis], scores[high, axis], tails[low, axis], tails[high, axis]
            )

        sides = [
            map(between, range(self.dimension), *box) for box in zip(*self.boxes(), strict=True)
        ]
        return jnp.stack([reduce(jnp.multiply, own) for own in sides])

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


class TruncatedMixture(CloudLaw):
    """Round normal kernels, with means (k, d), each cut to `support` and normalised again."""

    def __init__(self, weight: Leaf, mean: Leaf, sd: Leaf, support: JumpSet) -> None:
        masses = support.masses(mean.T, sd).T + FLOOR
        heights = weight / masses.sum(1)
        centre, variance = truncated_moments(mean[:, None], sd[:, None, None], *support.boxes())
        pieces = NormalMixture(
            heights[:, None] * masses, centre, variance[..., None] * np.eye(support.dimension)
        )
        # Or the compiler would copy all this into every loop that reads it, and take minutes.
        self.mean, self.sd, self.heights, self.pieces = jax.lax.optimization_barrier(
            (mean, sd, heights, pieces)
        )
        self.support = support

    def density(self, size: Array) -> Array:
        kernels = jax.scipy.stats.norm.pdf(size[..., None, :], self.mean, self.sd[:, None]).prod(-1)
        return self.support.holds(size) * (kernels @ self.heights)

    def log_blurred(self, move: Array, variance: Array) -> Array:
        """The exact log density, at moves (n, d), of a jump plus noise with these variances."""
        move, noise = move.T[:, None], variance.T[:, None]
        mean, own = self.mean.T[..., None], self.sd[:, None] ** 2
        precision = jax.lax.rsqrt(noise + own)
        given = mean + own * precision**2 * (move - mean), jnp.sqrt(own * noise) * precision
        kernels = (
            precision / math.sqrt(2 * math.pi) * jnp.exp(-(((move - mean) * precision) ** 2) / 2)
        )
        return jnp.log(
            self.heights @ reduce(jnp.multiply, kernels, self.support.masses(*given).sum(0)) + TINY
        )

    def sample(self, key: Array) -> Array:
        pick_key, size_key = jax.random.split(key)
        kernel, box = jnp.divmod(pick(pick_key, self.pieces.weight), 2 * self.support.dimension)
        corners = jnp.array(self.support.boxes())[:, box]
        return truncated_sample(size_key, self.mean[kernel], self.sd[kernel], *corners)

    def cloud(self, fineness: int = 1) -> Cloud:
        if (d := self.support.dimension) <= MOST_AXES:
            rule = self.support.rule(fineness)
            return rule.weighted(self.density(rule.points))
        uniform = stats.qmc.Sobol(d, rng=0).random_base2(5 + fineness)
        corners = (corner[:, None] for corner in self.support.boxes())
        kernels = self.mean[:, None, None], self.sd[:, None, None, None]
        points = truncated_draw(uniform, *kernels, *corners).reshape(-1, d)
        groups = (
            np.eye(n).repeat(len(points) // n, 1) for n in (2 * d * len(self.sd), len(self.sd))
        )
        return Cloud(points, jnp.repeat(self.pieces.weight / len(uniform), len(uniform)), *groups)

    def matched(self) -> NormalMixture:
        """One normal for each kernel; in one dimension, for each side of each."""
        parts, total = self.pieces, self.pieces.weight.sum(1, keepdims=True) + FLOOR
        if self.support.dimension > 1:
            parts = jax.vmap(NormalMixture.merged)(parts._replace(weight=parts.weight / total))
            parts = parts._replace(weight=total)
        return jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:]), parts)

    def signed(self) -> NormalMixture:
        """Only for several jumps in one step: a lone one has `log_blurred`."""
        return self.matched()

    def below(self, point: Array) -> Array:
        hole, reach, _ = self.support
        low = jnp.where(point > 0, hole, -reach)
        mean, sd = (part.reshape(-1, *low.ndim * [1]) for part in (self.mean, self.sd))
        within = normal_mass(mean, sd, low, jnp.clip(point, low, low + reach - hole))
        return jnp.tensordot(self.heights, within, 1) + (point > 0) * self.pieces.weight[:, 1].sum()

    def mean_within(self, radius: float) -> Array:
        ends = (np.clip(corner, -radius, radius) for corner in self.support.boxes())
        kernels = self.mean[:, 0], self.sd, *ends
        return (normal_mass(*kernels) * truncated_moments(*kernels)[0]).sum(0) @ self.heights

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
        rule = self.support.rule(4 if self.support.dimension < 3 else 2)
        height = jnp.exp(jnp.vectorize(self.exponent, signature="(d)->()")(size))
        return self.support.holds(size) * height / (rule.weight @ self._heights(rule))

    def sample(self, key: Array) -> Array:
        ceiling, (_, reach, d) = 2 * self._heights(self.support.rule(2)).max(), self.support

        def chance(size: Array) -> Array:
            return self.support.holds(size) * jnp.exp(self.exponent(size)) / ceiling

        propose = partial(jax.random.uniform, shape=(d,), minval=-reach, maxval=reach)
        return by_rejection(key, d, propose, chance)
