"""A known stream of infinitely many small jumps, and the finite process that stands for it."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.arguments import check_positive
from jdbayes.laws.clouds import Cloud, interval, joined, two_sided
from jdbayes.laws.derived import CloudLaw
from jdbayes.numerics import Leaf

# Jumps under this share of a step's noise add about 0.01 at most to its excess kurtosis.
CUTOFF_IN_STEPS = 1 / 4


@dataclass(frozen=True)
class TruncatedStable:
    """Compensated jumps with Levy density scale * (1 ± skew) / |y|^(1 + alpha), up to `reach`.

    In several dimensions each coordinate has its own, independently. Those under `cutoff` are
    replaced by a Brownian motion of their variance; by default it is a quarter of a step's noise.
    """

    alpha: float = 1.5
    scale: float = 1.0
    reach: float = 1.0
    skew: float = 0.0
    cutoff: float | None = None

    def __post_init__(self) -> None:
        for name in ("alpha", "scale", "reach"):
            check_positive(name, getattr(self, name))
        if not (self.alpha < 2 and abs(self.skew) <= 1):
            raise ValueError("alpha must be under 2, and skew between -1 and 1.")
        if self.cutoff is not None and check_positive("cutoff", self.cutoff) >= self.reach:
            raise ValueError(f"cutoff must be under reach, which is {self.reach}.")

    def _integral(self, power: int, low: Leaf, high: Leaf) -> Leaf:
        """Of |y|^power, over the jumps of both signs whose size is between low and high."""
        if power == self.alpha:
            return 2 * self.scale * jnp.log(high / low)
        exponent = power - self.alpha
        return 2 * self.scale * (high**exponent - low**exponent) / exponent

    def variance_under(self, size: Leaf) -> Leaf:
        return self._integral(2, 0.0, size)

    def rate_above(self, size: Leaf) -> Leaf:
        return self._integral(0, size, self.reach)

    def compensation(self, size: Leaf) -> Leaf:
        """The drift that is taken away when only the jumps above `size` are made."""
        return self.skew * self._integral(1, size, min(self.reach, 1.0))

    def cutoff_for(self, variance: Leaf, dt: Leaf) -> Leaf:
        """For steps of dt, beside a diffusion with this variance per unit time."""
        size: Leaf = self.cutoff or self.reach
        for _ in range(0 if self.cutoff else 4):
            noise = jnp.sqrt(dt * (variance + self.variance_under(size)))
            size = 1 / jnp.hypot(1 / (CUTOFF_IN_STEPS * noise), 2 / self.reach)
        return size


@dataclass(frozen=True)
class StableTail(CloudLaw):
    """The law of those jumps that are above `cutoff`."""

    jumps: TruncatedStable
    cutoff: Leaf
    dimension: int

    def cloud(self, fineness: int = 1) -> Cloud:
        groups = 6 if self.dimension == 1 else 2
        rule = two_sided(interval(0.0, 1.0, 4 * groups * fineness, groups))
        side, share = np.sign(rule.points), np.abs(rule.points)
        size = self.cutoff * (self.jumps.reach / self.cutoff) ** share
        rule = rule.weighted(((1 + side * self.jumps.skew) * size**-self.jumps.alpha)[:, 0])
        axes = [rule._replace(points=side * size * axis) for axis in np.eye(self.dimension)]
        return joined(axes, np.full(self.dimension, 1 / self.dimension))

    def sample(self, key: Array) -> Array:
        axis, side, share = jax.random.uniform(key, (3,))
        alpha, d = self.jumps.alpha, self.dimension
        lowest, highest = math.pow(self.jumps.reach, -alpha), self.cutoff**-alpha
        size = (lowest + share * (highest - lowest)) ** (-1 / alpha)
        signed = jnp.where(2 * side < 1 + self.jumps.skew, size, -size)
        return signed * (np.arange(d) == (axis * d).astype(int))
