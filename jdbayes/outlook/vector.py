"""Passage, exit and the stationary law in several dimensions, from simulated walkers."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import stats

from jdbayes.batching import over_draws
from jdbayes.likelihoods.survey import Source
from jdbayes.numerics import Floats, thinned
from jdbayes.simulation import Move, walk

WALKERS = 256
SUBSTEPS = 32
SNAPSHOTS = 16


def _exits(
    source: Source,
    theta: Array,
    key: Array,
    start: Array,
    box: Array,
    horizon: Array,
    substeps: Array,
) -> Array:
    """Each walker's time of leaving the box (side, d), or the horizon."""
    process, inward = source.dynamics(theta), np.array([[1.0], [-1.0]])

    def left(move: Move) -> Array:
        before, after = (jnp.maximum(inward * (x - box), 0) for x in (move.start, move.end))
        # A Brownian bridge crosses a wall between its ends with this chance.
        crossing = jnp.exp(-2 * before * after / (move.h * (move.sigma**2).sum(1)))
        stays = jnp.where(jnp.isfinite(box), 1 - crossing, 1.0).prod()
        return (move.chance >= stays) | (inward * (move.landing - box) <= 0).any()

    keys = jax.random.split(key, WALKERS)
    return jax.vmap(lambda key: walk(process, start, horizon, substeps, key, left)[1])(keys)


def _snapshots(source: Source, theta: Array, key: Array, starts: Array, gap: Array) -> Array:
    process = source.dynamics(theta)

    def later(states: Array, key: Array) -> tuple[Array, Array]:
        keys = jax.random.split(key, len(states))
        states = jax.vmap(lambda x, key: walk(process, x, gap, 4, key)[0])(states, keys)
        return states, states

    return jax.lax.scan(later, starts, jax.random.split(key, SNAPSHOTS + 4))[1][4:]


class Vector(NamedTuple):
    """Draws of a process, some typical `states` of it, and about how long it remembers one."""

    source: Source
    theta: Floats
    states: Floats
    memory: float

    def _exits(self, box: Floats, start: Floats, horizon: float, substeps: int) -> Floats:
        return over_draws(
            _exits, self.source, self.theta, start, box, horizon, substeps, batch=4, seed=0
        )

    def passage(self, box: Floats, horizons: Floats, start: Floats) -> Floats:
        chances = [(self._exits(box, start, time, SUBSTEPS) < time).mean(-1) for time in horizons]
        return np.stack(chances, axis=-1)

    def exit_time(self, box: Floats, start: Floats) -> Floats:
        """Walkers that outlast the horizon are taken to leave at the rate that the others did."""
        probe = self._replace(theta=thinned(self.theta, 4))
        horizon = 30 * self.memory
        for _ in range(3):  # until the steps are short beside the time itself
            horizon = min(horizon, 6 * probe._exits(box, start, horizon, 4 * SUBSTEPS).mean())
        times = self._exits(box, start, horizon, 4 * SUBSTEPS)
        with np.errstate(divide="ignore"):
            return times.sum(-1) / (times < horizon).sum(-1)

    def stationary_density(self, x: Floats) -> Floats:
        """A kernel estimate from walkers that have forgotten where they began."""
        starts = self.states[np.linspace(0, len(self.states) - 1, WALKERS).astype(int)]
        seen = over_draws(_snapshots, self.source, self.theta, starts, self.memory, batch=4, seed=0)
        draws = seen.reshape(-1, SNAPSHOTS * WALKERS, x.shape[1])
        values = [stats.gaussian_kde(points.T)(x.T) for points in draws]
        return np.reshape(values, (*self.theta.shape[:-1], len(x)))
