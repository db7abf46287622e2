"""Passage, exit and the stationary law of a scalar process, from its generator."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.interpolate import CubicSpline

from jdbayes.batching import over_draws
from jdbayes.likelihoods.axis import Axis
from jdbayes.likelihoods.scalar_density import profile
from jdbayes.likelihoods.survey import Source
from jdbayes.numerics import TINY, Floats, thinned
from jdbayes.outlook import generator as chain

NODES = 256
# An open side ends this many spreads away. What spends time at its last few nodes has escaped.
FAR, OUTER_NODES, ESCAPED = 200, 4, 0.01


class Scalar(NamedTuple):
    """Draws of a process whose detail is finest within `width` of `anchor`, and whose states lie
    within a few `spread`s of it."""

    source: Source
    theta: Floats
    anchor: float
    width: float
    spread: float

    def _nodes(
        self, low: float, high: float, near: Floats, width: float, reach: float = 0
    ) -> Floats:
        """Evenly spread on the process's own scale, and denser within `width` of those `near`."""
        places, widths = np.append(near, self.anchor), np.append(0 * near + width, self.width)
        far = FAR * self.spread + reach
        low, high = max(low, places.min() - far), min(high, places.max() + far)
        axis = Axis(low, high, lambda x: 1 / (1 / np.hypot(x[:, None] - places, widths)).sum(1))
        return axis.nodes(NODES)[0]

    def passage(self, level: float, horizons: Floats, start: float) -> Floats:
        if level == start:
            return np.ones((*self.theta.shape[:-1], len(horizons)))
        draw = thinned(self.theta, 1)[0]
        seen = profile(self.source, draw, np.array([start, level]), 1.0)
        blur = seen.step.min() * np.sqrt(horizons.min())
        reach = 10 * (seen.step + seen.jumps)[0] * np.sqrt(horizons.max())
        ends = (-np.inf, level) if level > start else (level, np.inf)
        width = min(blur, 3 * abs(level - start))
        nodes = self._nodes(*ends, np.array([start, level]), width, reach)
        absorbing = np.arange(NODES) == (NODES - 1) * (level > start)
        chances = over_draws(_passage, self.source, self.theta, nodes, absorbing, horizons, batch=8)
        return np.clip(_cubic_at(nodes, chances, start), 0, 1)

    def exit_time(self, low: float, high: float, start: float) -> Floats:
        closed = np.isfinite([low, high])
        near = np.append(np.array([low, high])[closed], start)
        nodes = self._nodes(low, high, near, np.abs(near[:-1] - start).min())
        absorbing, outer = np.zeros((2, NODES), bool)
        absorbing[[0, -1]] = closed
        outer[:OUTER_NODES], outer[-OUTER_NODES:] = ~closed
        counted = np.column_stack([np.ones(NODES), outer])
        times = over_draws(_exit_times, self.source, self.theta, nodes, absorbing, counted, batch=8)
        whole, far = np.moveaxis(_cubic_at(nodes, times, start), -1, 0)
        # A time too long for the arithmetic comes out negative.
        return np.where((whole > 0) & (np.abs(far) < ESCAPED * whole), whole, np.inf)

    def stationary_masses(self) -> tuple[Floats, Floats]:
        """Nodes, and each one's mass. A draw that wanders off has NaN."""
        nodes = self._nodes(-np.inf, np.inf, np.zeros(0), 0.0)
        mass = over_draws(_stationary, self.source, self.theta, nodes, batch=8)
        escaped = mass[..., :OUTER_NODES].sum(-1) + mass[..., -OUTER_NODES:].sum(-1) > ESCAPED
        if escaped.mean() > 0.5:
            raise ValueError("This process has no stationary density: nothing pulls it back.")
        return nodes, np.where(escaped[..., None], np.nan, mass)

    def stationary_density(self, x: Floats) -> Floats:
        nodes, mass = self.stationary_masses()
        # Roots keep the density positive, and are smooth where it all but vanishes.
        roots = np.sqrt(np.fmax(mass / np.gradient(nodes), TINY))
        values = CubicSpline(nodes, roots, axis=-1)(np.clip(x, *nodes[[0, -1]])) ** 2
        return values * ((nodes[0] < x) & (x < nodes[-1])) + 0 * mass[..., :1]


def _cubic_at(nodes: Floats, values: Floats, x: float) -> Floats:
    """Values (..., column, node) at one state."""
    first = int(np.clip(np.searchsorted(nodes, x) - 2, 0, len(nodes) - 4))
    return values[..., first : first + 4] @ CubicSpline(nodes[first : first + 4], np.eye(4))(x)


def _passage(source: Source, theta: Array, nodes: Array, absorbing: Array, times: Array) -> Array:
    rates = chain.generator(source.dynamics(theta), nodes)
    return jax.lax.map(lambda time: chain.absorbed_by(rates, absorbing, time), times)


def _exit_times(
    source: Source, theta: Array, nodes: Array, absorbing: Array, counted: Array
) -> Array:
    return chain.time_until_absorbed(
        chain.generator(source.dynamics(theta), nodes), absorbing, counted
    ).T


def _stationary(source: Source, theta: Array, nodes: Array) -> Array:
    return chain.stationary_mass(chain.generator(source.dynamics(theta), nodes))
