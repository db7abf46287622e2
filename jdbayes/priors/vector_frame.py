"""The scales that priors are stated in, for a series with several coordinates."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy import spatial, stats

from jdbayes.numerics import Floats
from jdbayes.observations import Transitions
from jdbayes.priors.frame import Domain, dithered_changes, measure

MOST_CLUSTERS = 6
SEARCHED_MOVES = 1500
TURNS = 8


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class VectorFrame(Domain):
    """Fixed, rough measures of a series. Those that `Frame` has too are per coordinate.

    `pilot` is the lower root of a robust covariance of the noise over `dt`. The edge of the jump
    measure's hole is the image of the unit sphere under `hole`. In units of that edge, `reach` is
    the largest jump expected, and `clusters` are places where large moves gather.
    """

    dt: float
    pilot: Floats
    hole: Floats
    inverse_hole: Floats
    reach: float
    clusters: Floats
    change: Floats
    typical: Floats
    levels: int = jax.tree.static()
    rungs: int = jax.tree.static()

    @property
    def edge(self) -> Floats:
        """How far the hole extends along each coordinate."""
        return (self.hole**2).sum(1) ** 0.5


def pilot_residuals(transitions: Transitions) -> tuple[Floats, Floats]:
    """The shocks that moved the series off a robust linear trend, and the root of their
    covariance without the jumps, as if every step were the typical one."""
    x, change = transitions.x, dithered_changes(transitions)
    d, weight = x.shape[1], np.ones((len(x), 1))
    design = np.column_stack([np.ones(len(x)), (x - x.mean(0)) / (x.std(0) + 1e-300)])
    for _ in range(12):  # reweighted as for Student's t
        trend = np.linalg.lstsq(weight * design, weight * change)[0]
        residual = change - design @ trend
        root = np.linalg.cholesky((weight * residual).T @ (weight * residual))
        square = (np.linalg.solve(root, residual.T) ** 2).sum(0)
        excess = np.median(square) / stats.chi2.median(d)
        weight = (1 + square[:, None] / excess / (d + 2)) ** -0.75
    # By the next observation the trend has acted on a shock for half a step, on average. Undo that.
    half = trend[1:].T / (x.std(0) + 1e-300) / 2
    undo = np.eye(d) - half + half @ half
    root = undo @ root * np.sqrt(excess)
    return residual @ undo.T, np.linalg.cholesky(root @ root.T)


def _clusters(moves: Floats) -> Floats:
    """Centres of groups of large moves, in units of the edge, that their sizes do not explain."""
    size, d = np.linalg.norm(moves, axis=1), moves.shape[1]
    moves = moves[size > 1.3]
    moves = moves[:: max(math.ceil(len(moves) / SEARCHED_MOVES), 1)]
    size = np.linalg.norm(moves, axis=1)
    radius = np.maximum(0.35 * size, 0.75)[:, None]
    turned = np.random.default_rng(0).standard_normal((TURNS, len(moves), d))
    turned *= (size / np.linalg.norm(turned, axis=2))[..., None]
    by_chance = sum((spatial.distance.cdist(moves, t) < radius).sum(1) for t in turned) / TURNS
    near, left = spatial.distance.cdist(moves, moves) < radius, size > 0
    centres: list[Floats] = []
    while left.any() and len(centres) < MOST_CLUSTERS:
        surplus = left * (near[:, left].sum(1) - 2 * by_chance - 3 * np.sqrt(by_chance + 1.5))
        if surplus.max() <= 0:
            break
        centres.append(centre := moves[near[surplus.argmax()] & left].mean(0))
        length = np.linalg.norm(centre)
        left &= np.linalg.norm(moves - centre, axis=1) > max(0.65 * length, 1.2)
        left &= (moves @ centre < 0.9 * length * size) | (size > 2.5 * length)
    return np.reshape(centres, (-1, d))


def _for_each(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    if value is None:
        return shape[0] * [None]
    if np.shape(value) not in (shape, shape[1:]):
        raise ValueError(f"{name} must be given once, or once for each of {shape[0]} coordinates.")
    return np.broadcast_to(value, shape).tolist()


def measure_vectors(
    transitions: Transitions,
    scale: Any = None,
    domain: Any = None,
    edge: float | None = None,
    levels: int | None = None,
) -> VectorFrame:
    """The frame of a series. With both `scale` and `domain` it does not depend on the data."""
    d = transitions.dimension
    given = zip(_for_each("scale", scale, (d,)), _for_each("domain", domain, (d, 2)), strict=True)
    axes = [measure(transitions.column(i), *own, may_grow=False) for i, own in enumerate(given)]

    def each(name: str) -> Floats:
        return np.stack([getattr(axis, name) for axis in axes], axis=-1)

    residual, pilot = pilot_residuals(transitions)
    pilot = pilot if scale is None else np.diag(each("step"))
    # A step of diffusion is about sqrt(d) long, and the edge is one sd beyond that.
    hole = (1 + math.sqrt(d)) * pilot if edge is None else edge * np.eye(d)
    if scale is not None and domain is not None:
        reach, clusters = (each("reach") / np.diag(hole)).max(), np.zeros((0, d))
    else:
        moves = np.linalg.solve(hole, residual.T).T
        length = transitions.step / transitions.typical_step
        moves *= np.sqrt(length)[:, None]  # jumps do not grow with the step
        reach, clusters = np.linalg.norm(moves, axis=1).max(), _clusters(moves[length < 1.5])
    return VectorFrame(
        **{name: each(name) for name in (*Domain.__annotations__, "change", "typical")},
        dt=transitions.typical_step,
        pilot=pilot,
        hole=hole,
        inverse_hole=np.linalg.inv(hole),
        reach=float(reach),
        clusters=clusters,
        levels=levels or (4 if d <= 3 else 3),
        rungs=(2 if reach < 6 else 3 if reach < 20 else 4) + (not len(clusters)),
    )
