"""What NUTS learns in warm-up: a normal approximation, and how fast to move in each direction."""

from typing import NamedTuple

import numpy as np

from jdbayes.numerics import Floats, Leaf

MAX_TREE_DEPTH = 8
TRAJECTORY = 4.4
# A quick direction has half a period of pi. The shortest leaves it with neither its sign nor size.
SHORTEST_FLIGHT, LONGEST_FLIGHT = 2.3, 25.0
# A direction whose force departs from the normal's with this variance moves at 0.7 of full pace.
ROUGH = 0.5
# The pace of the most awkward directions, as a share of the others'.
SLOWEST = 0.3


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T


def _inverse(root: Floats) -> Floats:
    """From the left, for a root with a row of zeros for each entry that NUTS holds fixed."""
    inverse, moving = np.zeros(root.T.shape), root.any(1)
    inverse[:, moving] = np.linalg.inv(root[moving])
    return inverse


def shrunk_covariance(rows: Floats) -> Floats:
    """Toward the identity, the more so the fewer rows there are for each column."""
    centred, size = rows - rows.mean(0), rows.shape[1]
    return (centred.T @ centred + 0.3 * size * np.eye(size)) / (len(rows) + 0.3 * size)


def _refit_root(root: Floats, z: Floats, gradient: Floats) -> Floats:
    """The preconditioner under which draws and their gradients have the same covariance.

    For a normal posterior that is exact from few draws. It is shrunk toward the current one.
    """
    spread, steepness = map(shrunk_covariance, (z @ _inverse(root).T, gradient @ root))
    half, inverse_half = _power(steepness, 0.5), _power(steepness, -0.5)
    return root @ _power(inverse_half @ _power(half @ spread @ half, 0.5) @ inverse_half, 0.5)


class Tuning(NamedTuple):
    """Trajectories run in v, which moves z by root @ v, and the mass matrix is the identity.

    The posterior is nearly a normal under which each v swings at its `frequency`. That part is
    integrated exactly, so only the rest limits the step. Where the rest is large, the root is
    shrunk: a few awkward directions then move slowly, and do not hold back all the others. A tree
    doubles until a U-turn, or `deepest` times. Its leaves are about `stride` leapfrogs apart.
    """

    root: Leaf
    inverse_root: Leaf
    frequency: Leaf
    deepest: Leaf = np.int64(MAX_TREE_DEPTH)
    stride: Leaf = np.int64(1)

    @classmethod
    def of(cls, root: Floats, frequency: Floats | float = 1.0) -> "Tuning":
        return cls(root, _inverse(root), np.full(root.shape[1], frequency, float))

    def refitted(self, z: Floats, gradient: Floats) -> "Tuning":
        """To rows of draws, and the potential's gradients at them."""
        root = _refit_root(self.root / self.frequency, z, gradient)
        rest = gradient @ root - z @ _inverse(root).T
        roughness, directions = np.linalg.eigh(np.atleast_2d(np.cov(rest.T)))
        pace = np.maximum((1 + roughness / ROUGH) ** -0.5, SLOWEST)
        return self.of(root @ directions * pace, pace)


def depth_to_turn(step_size: float) -> int:
    """Trees double until they span about half a period."""
    return min(int(np.ceil(np.log2(np.pi / step_size + 1))), MAX_TREE_DEPTH)


def safest_step(step_size: float) -> float:
    """The shortest step that costs no more than this one.

    A whole range of steps gives the same number of leapfrogs. Its short end also gets through the
    posterior's stiffer corners.
    """
    return min(step_size, TRAJECTORY / (2 ** depth_to_turn(step_size) - 1))


def flight_for(memory: float) -> float:
    """How long trajectories should be, where NUTS takes so many iterations to forget its state.

    The many quick directions make the U-turn, when a slow one has hardly begun. Along that, a
    trajectory twice as long does the work of four. So does one that is taken from end to end, as
    a tree's is not.
    """
    return float(np.clip(1.7 * np.sqrt(memory), SHORTEST_FLIGHT, LONGEST_FLIGHT))
