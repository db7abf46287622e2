"""Hellinger and Kullback-Leibler distances between transition densities, and their bounds.

A supremum or infimum is over the states given, so it is understated or overstated.
"""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jdbayes.arguments import check_points
from jdbayes.numerics import Floats
from jdbayes.theory.tables import Density, log_values, quadrature

# The share of a density that a grid may miss without a warning.
MISSED = 0.01


def _masses(density: Density, x: ArrayLike, grid: ArrayLike | None, check: bool = True) -> Floats:
    """(..., *x.shape, node)."""
    (nodes, weights), states = quadrature(density, grid), np.asarray(x)
    check_points("x", states)
    masses = np.exp(log_values(density, states[..., None], nodes)) * weights
    if check and (error := np.abs(masses.sum(-1) - 1).max()) > MISSED:
        message = f"On this grid a density's total is off by {error:.2g}. Make it wider or finer."
        warnings.warn(message, stacklevel=4)
    return masses


def _squared(first: Floats, second: Floats) -> Floats:
    """This form keeps its precision where the distance is small."""
    return np.minimum(((np.sqrt(first) - np.sqrt(second)) ** 2).sum(-1) / 2, 1)


def _both_squared(f1: Density, f2: Density, x: ArrayLike, grid: ArrayLike | None) -> tuple:
    """H^2 and d_x^2 at x, and H^2 at the nodes."""
    flat, nodes = np.ravel(x), quadrature(f1, grid)[0]
    first, second = (_masses(f, flat, nodes) for f in (f1, f2))
    onward = _squared(*(_masses(f, nodes, nodes, check=False) for f in (f1, f2)))
    one = _squared(first, second)
    two = np.minimum(one + (np.sqrt(first * second) * onward[..., None, :]).sum(-1), 1)
    return one, two, onward


def hellinger(f1: Density, f2: Density, x: ArrayLike, grid: ArrayLike | None = None) -> Floats:
    """H(x), between 0 and 1, for the laws of the value after each x."""
    nodes = quadrature(f1, grid)[0]
    return np.sqrt(_squared(*(_masses(f, x, nodes) for f in (f1, f2))))


def two_step_hellinger(
    f1: Density, f2: Density, x: ArrayLike, grid: ArrayLike | None = None
) -> Floats:
    """d_x, for the joint laws of the two values after each x."""
    two = _both_squared(f1, f2, x, grid)[1]
    return np.sqrt(two).reshape(two.shape[:-1] + np.shape(x))[()]


class Distances(NamedTuple):
    """The `supremum` H_s of H, the infimum of H squared, the `integrated` mean of H, and the
    infimum `d` of d_x. Of these, only H_s and the mean are metrics."""

    supremum: Floats
    squared_infimum: Floats
    integrated: Floats
    d: Floats


def _states(f: Density, x: ArrayLike | None, grid: ArrayLike | None) -> np.ndarray:
    return quadrature(f, grid)[0] if x is None else np.ravel(x)


def distances(
    f1: Density,
    f2: Density,
    x: ArrayLike | None = None,
    grid: ArrayLike | None = None,
    weights: Floats | None = None,
) -> Distances:
    """Over the states x, by default all the nodes. `weights` are those of x in the mean."""
    one, two, _ = _both_squared(f1, f2, _states(f1, x, grid), grid)
    mean = np.average(np.sqrt(one), -1, weights)
    return Distances(np.sqrt(one.max(-1)), one.min(-1), mean, np.sqrt(two.min(-1)))


class Minorant(NamedTuple):
    """f(y | x) is at least beta * g(y), with g a density given at the nodes."""

    beta: Floats
    g: Floats


def _minorant(masses: Floats, weights: Floats) -> Minorant:
    beta = masses.sum(-1)
    return Minorant(beta, masses / weights / np.where(beta > 0, beta, 1)[..., None])


def minorisation(f: Density, x: ArrayLike | None = None, grid: ArrayLike | None = None) -> Minorant:
    """The pair with the largest beta."""
    return _minorant(_masses(f, _states(f, x, grid), grid).min(-2), quadrature(f, grid)[1])


class Bounds(NamedTuple):
    """Values that never decrease: (beta / 2) times the mean of H^2 under g, with (beta, g) the best
    minorant of the second density; d^2; 1 - (1 - H_s^2)^2; and 2 H_s^2."""

    lower: Floats
    d_squared: Floats
    upper: Floats
    twice_supremum: Floats


def distance_bounds(
    f1: Density, f2: Density, x: ArrayLike | None = None, grid: ArrayLike | None = None
) -> Bounds:
    """The paper's inequality (11). The supremum is over the nodes as well as x."""
    states, nodes = _states(f1, x, grid), quadrature(f1, grid)[0]
    one, two, onward = _both_squared(f1, f2, states, nodes)
    most = np.maximum(one.max(-1), onward.max(-1))
    lower = (_masses(f2, states, nodes).min(-2) * onward).sum(-1) / 2
    return Bounds(lower, two.min(-1), most * (2 - most), 2 * most)


def integrated_kl(f0: Density, f: Density, grid: ArrayLike | None = None) -> Floats:
    """The KL divergence from f0(. | x) to f(. | x), averaged over the stationary law of f0."""
    nodes, weights = quadrature(f0, grid)
    truth, other = (log_values(each, nodes[:, None], nodes) for each in (f0, f))
    if truth.ndim > 2:
        raise ValueError("f0 must be one transition density, not many draws.")
    moves = np.exp(truth) * weights
    kept = moves.sum(1)
    balance = np.vstack(
        [(moves / np.maximum(kept, 1e-300)[:, None]).T - np.eye(len(nodes)), kept**0]
    )
    mass, _, rank, _ = np.linalg.lstsq(balance, np.eye(len(balance))[-1])
    if abs(mass @ kept - 1) > MISSED:
        raise ValueError("f0 has no stationary law on this grid. Make the grid wider or finer.")
    if rank < len(nodes):
        raise ValueError("f0 has several stationary laws: some states never lead to others.")
    joint = mass[:, None] * moves * (mass[:, None] > 1e-14)
    with np.errstate(invalid="ignore"):
        return np.where(joint > 1e-16, joint * (truth - other), 0).sum((-1, -2))
