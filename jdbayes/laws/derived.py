"""Laws made from others: the push-forward through a jump function, and a blend."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.laws.clouds import Cloud, joined
from jdbayes.laws.normal import NormalMixture, share_outside
from jdbayes.matrices import outer
from jdbayes.numerics import Floats

# A scalar jump function may give the same jump at up to this many marks.
MOST_BRANCHES = 6
NEWTON_STEPS = 8


def _normals(cloud: Cloud, groups: Floats) -> NormalMixture:
    weight, d = cloud.weight + 1e-100, cloud.points.shape[1]
    mass = groups @ weight
    mean = groups @ (weight[:, None] * cloud.points) / mass[:, None]
    squares = jnp.tensordot(groups, weight[:, None, None] * outer(cloud.points, cloud.points), 1)
    squares /= mass[:, None, None]
    jitter = 1e-9 * jnp.trace(squares, axis1=1, axis2=2)[:, None, None] * np.eye(d)
    return NormalMixture(mass, mean, squares - outer(mean, mean) + jitter)


class CloudLaw:
    """A law that the likelihoods take as many narrow normals, which match its local moments."""

    def cloud(self, fineness: int = 1) -> Cloud:
        raise NotImplementedError

    def signed(self) -> NormalMixture:
        cloud = self.cloud()
        return _normals(cloud, cloud.fine)

    def matched(self) -> NormalMixture:
        cloud = self.cloud()
        return _normals(cloud, cloud.fine if cloud.points.shape[1] == 1 else cloud.coarse)

    def quadrature(self) -> tuple[Array, Array]:
        cloud = self.cloud(2)
        return cloud.points, cloud.weight

    def below(self, point: Array) -> Array:
        return self.signed().below(point)

    def mean_within(self, radius: float) -> Array:
        return self.signed().mean_within(radius)

    def share_above(self, size: Array, metric: Array | None = None) -> Array:
        points, weight = self.quadrature()
        metric = jnp.eye(points.shape[1]) if metric is None else metric
        return share_outside(points, weight, size, metric)

    def mean_square(self) -> Array:
        return self.matched().mean_square()


@dataclass(frozen=True)
class PushForward(CloudLaw):
    """The law of jump(mark), for a `jump` from (d,) to (d,)."""

    marks: Any
    jump: Callable[[Array], Array]

    def cloud(self, fineness: int = 1) -> Cloud:
        cloud = self.marks.cloud(fineness)
        return cloud._replace(points=jax.vmap(self.jump)(cloud.points))

    def sample(self, key: Array) -> Array:
        return self.jump(self.marks.sample(key))

    def _branch(self, size: Array, mark: Array, low: Array, high: Array) -> Array:
        """The density due to the mark between `low` and `high` that gives this size."""

        def improved(_: int, mark: Array) -> Array:
            miss, slope = self.jump(mark) - size, jax.jacfwd(self.jump)(mark)
            move = miss / slope[0] if len(mark) == 1 else jnp.linalg.solve(slope, miss)
            return jnp.clip(mark - jnp.nan_to_num(move), low, high)

        mark = jax.lax.fori_loop(0, NEWTON_STEPS, improved, mark)
        found = jnp.abs(self.jump(mark) - size).max() <= 1e-4 * jnp.abs(size).max() + 1e-12
        volume = jnp.abs(jnp.linalg.det(jax.jacfwd(self.jump)(mark)))
        return jnp.where(found, self.marks.density(mark) / volume, 0.0)

    def density(self, size: Array) -> Array:
        """In several dimensions the jump function is taken to be one-to-one."""
        marks = self.marks.cloud().points
        if scalar := marks.shape[1] == 1:
            marks = jnp.sort(marks, 0)
            marks = jnp.vstack([2 * marks[0] - marks[1], marks, 2 * marks[-1] - marks[-2]])
        images = jax.vmap(self.jump)(marks)

        def at(size: Array) -> Array:
            if not scalar:
                nearest = marks[jnp.argmin(((images - size) ** 2).sum(1))]
                return self._branch(size, nearest, nearest - jnp.inf, nearest + jnp.inf)
            crossed = jnp.diff(images[:, 0] > size[0])
            (cells,) = jnp.nonzero(crossed, size=MOST_BRANCHES, fill_value=-1)
            low, high = marks[cells], marks[cells + 1]
            branches = jax.vmap(self._branch, (None, 0, 0, 0))(size, (low + high) / 2, low, high)
            return jnp.where(cells >= 0, branches, 0.0).sum()

        return jnp.vectorize(at, signature="(d)->()")(size)


@dataclass(frozen=True)
class Blend(CloudLaw):
    """`second` with probability `share`, and otherwise `first`."""

    first: Any
    second: Any
    share: Array

    def cloud(self, fineness: int = 1) -> Cloud:
        clouds = self.first.cloud(fineness), self.second.cloud(fineness)
        return joined(clouds, (1 - self.share, self.share))

    def sample(self, key: Array) -> Array:
        pick, own = jax.random.split(key)
        second = jax.random.uniform(pick) < self.share
        return jnp.where(second, self.second.sample(own), self.first.sample(own))


def small_mean(law: Any, d: int) -> Array:
    """The mean jump, with those of norm over 1 taken as zero."""
    if d == 1:
        smooth = law if hasattr(law, "mean_within") else PushForward(law, lambda mark: mark)
        return smooth.mean_within(1.0)[None]
    points, weight, *_ = law.cloud(3)
    # A sharp edge would make the drift step as a point crossed it.
    return (weight * jax.nn.sigmoid(40 * (1 - jnp.linalg.norm(points, axis=1)))) @ points
