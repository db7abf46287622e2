"""Any law as weighted points, in overlapping groups that each stand for one narrow normal."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg, special

from jdbayes.limits import MOST_VALUES, check_size
from jdbayes.numerics import Floats, Leaf

# A group's sd, in spacings of the groups. At this overlap their normals add up with no ripple.
OVERLAP = 0.65


class Cloud(NamedTuple):
    """Points (point, d) with weights. `fine` and `coarse` (group, point) share each point out."""

    points: Leaf
    weight: Leaf
    fine: Floats
    coarse: Floats

    @classmethod
    def line(cls, points: Floats, weight: Floats, groups: int) -> "Cloud":
        """A rule of quadrature along one axis."""
        place = (np.arange(len(points)) + 0.5) / len(points) * groups - 0.5
        fine = special.softmax(-(((place - np.arange(groups)[:, None]) / OVERLAP) ** 2) / 2, 0)
        return cls(points[:, None], weight, fine, np.ones((1, len(points))))

    def power(self, d: int) -> "Cloud":
        """The same rule along each of d axes."""
        advice = "With so many coordinates, take the default sizes and no known_jumps."
        check_size("The size of the jumps' quadrature", self.fine.size**d, MOST_VALUES, advice)
        points = np.stack(np.meshgrid(*d * [self.points[:, 0]], indexing="ij"), -1)
        return Cloud(points.reshape(-1, d), *(reduce(np.kron, d * [part]) for part in self[1:]))

    def weighted(self, factor: Array) -> "Cloud":
        weight = self.weight * factor
        return self._replace(weight=weight / weight.sum())


def joined(clouds: Sequence[Cloud], shares: Leaf) -> Cloud:
    points, weights, fine, coarse = zip(*clouds, strict=True)
    weight = jnp.concatenate([shares[i] * own for i, own in enumerate(weights)])
    groups = linalg.block_diag(*fine), linalg.block_diag(*coarse)
    return Cloud(jnp.concatenate(points), weight, *groups)


def two_sided(upper: Cloud) -> Cloud:
    """A NumPy rule on a positive interval, and its mirror image. Groups alternate in sign."""
    points = np.concatenate([upper.points, -upper.points])
    groups = (
        np.stack([np.kron(side, own) for side in np.eye(2)], 1).reshape(-1, len(points))
        for own in (upper.fine, upper.coarse)
    )
    return Cloud(points, np.tile(upper.weight, 2), *groups)


def interval(low: float, high: float, count: int, groups: int) -> Cloud:
    nodes, weight = special.roots_sh_legendre(count)
    return Cloud.line(low + (high - low) * nodes, (high - low) * weight, groups)


def whole_line(d: int, reach: float, fineness: int) -> Cloud:
    """An even rule on [-reach, reach]^d, for densities that fade toward its ends."""
    count, groups = {1: (72, 18), 2: (21, 7)}.get(d, (9, 3))
    reach *= {1: 1.0, 2: 0.75}.get(d, 0.6)
    points = np.linspace(-reach, reach, count * fineness)
    return Cloud.line(points, np.ones_like(points), groups).power(d)
