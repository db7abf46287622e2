"""The data-augmented likelihood, in two forms on the one path density of `bridge`.

Intervals for which one closed-form step is accurate are not imputed: they go in `direct`.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import pdtrc

from jdbayes.dynamics import Dynamics
from jdbayes.likelihoods import step
from jdbayes.likelihoods.bridge import (
    Bridge,
    Intervals,
    Layout,
    Placement,
    build_bridge,
    describe_intervals,
    log_weights,
    place_jumps,
)
from jdbayes.likelihoods.grid import Table
from jdbayes.numerics import Floats, Integers, Leaf, compiled


class Survey(NamedTuple):
    """Each interval under a rough estimate of the process.

    `roughness` is dt over the shortest time in which the coefficients act near it. A move is `far`
    if one typical jump would not cover it.
    """

    intervals: Intervals
    roughness: Leaf
    expected_jumps: Leaf
    jump_probability: Leaf
    far: Leaf

    def take(self, index: Integers) -> "Survey":
        return jax.tree.map(lambda field: field[index], self)


def survey(dynamics: Dynamics, x: Array, y: Array, dt: float) -> Survey:
    ends = jnp.stack([x, y])
    reach = jnp.sqrt(dt * (jax.vmap(jax.vmap(dynamics.sigma_at))(ends) ** 2).sum(-1))
    probes = jnp.concatenate([ends - reach, ends + reach])
    near = jax.vmap(lambda states: step.local(dynamics, states))(probes)
    pull = jnp.sqrt((near.drift_slope**2).sum((-1, -2))) + (near.sigma_slope**2).sum((-1, -2, -3))
    count = dt * jnp.nanmax(near.rate, 0)
    whole, quiet = step.log_terms(dynamics, x, y, dt)
    size = jnp.full(len(x), jnp.inf)
    if dynamics.has_jumps:  # a jump that changes the rate makes the order of events matter
        size = jnp.sqrt(jax.vmap(lambda state: dynamics.sizes_at(state).mean_square())(x))
        pull += 3 * size * jnp.linalg.norm(near.rate_slope, axis=-1)
    roughness = dt * jnp.nanmax(pull, 0) + count
    far = jnp.linalg.norm(y - x, axis=-1) > 1.4 * size
    intervals = describe_intervals(dynamics, x, y, dt)
    return Survey(intervals, roughness, count, -jnp.expm1(quiet - whole), far)


def _describe(layout: Layout, imputed: int) -> str:
    return f"skeleton, {imputed} intervals imputed with up to {layout.substeps.max()} sub-steps"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ImputedSkeleton:
    """The likelihood given one path per interval. `skeleton_moves` samples those paths.

    `chance` is, per path, the number of jumping sub-steps that a fresh proposal has on average.
    """

    direct: Table | None
    layout: Layout
    chance: Floats
    bridge: Bridge | None
    capacity: int = jax.tree.static()

    @classmethod
    def build(
        cls, direct: Table | None, seen: Survey, substeps: Integers, dt: float
    ) -> "ImputedSkeleton":
        chance = (
            0.7 * seen.jump_probability + seen.expected_jumps + 0.03 * (seen.expected_jumps > 0)
        )
        chance = np.minimum(chance, 0.8 * substeps)
        capacity = min(int(1.7 * chance.sum()) + 64, int(substeps.sum()))
        return cls(direct, Layout.build(seen.intervals, substeps, dt), chance, None, capacity)

    def bridge_for(self, jumps: Array, noise: Array) -> Bridge:
        return build_bridge(self.layout, place_jumps(self.layout, jumps, self.capacity), noise)

    def log_likelihood(self, dynamics: Dynamics) -> Array:
        assert self.bridge is not None
        imputed = log_weights(dynamics, self.layout, self.bridge).sum()
        return imputed + (self.direct.log_likelihood(dynamics) if self.direct else 0.0)

    def describe(self) -> str:
        return _describe(self.layout, len(self.chance))


def _placements(
    substeps: int, expected: float, probability: float, far: bool
) -> list[tuple[bool, ...]]:
    """Every way to place jumps among an interval's sub-steps that is worth a path of its own."""
    if expected == 0:
        return [(False,) * substeps]
    if probability < 0.03:  # so small a share needs no sub-steps
        return [(False,) * substeps, (True,)]
    most = next(k for k in itertools.count(2) if k >= substeps or pdtrc(k, expected) < 2e-3)
    return [
        tuple(place in places for place in range(substeps))
        for count in range(most + 1 + far)  # what is rare in general need not be, given a far move
        for places in itertools.combinations(range(substeps), count)
    ]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SummedSkeleton:
    """The likelihood given the innovations alone, with the places of the jumps summed out.

    It is smooth in everything, so NUTS can sample the innovations. An interval has one path for
    each placement, and they share its innovations.
    """

    direct: Table | None
    layout: Layout
    placement: Placement
    interval: Integers
    innovation: Integers
    noise: Array
    intervals: int = jax.tree.static()

    @classmethod
    def build(
        cls, direct: Table | None, seen: Survey, substeps: Integers, dt: float
    ) -> "SummedSkeleton":
        each = list(
            map(_placements, substeps, seen.expected_jumps, seen.jump_probability, seen.far)
        )
        paths = list(itertools.chain.from_iterable(each))
        interval = np.repeat(np.arange(len(each)), [len(placements) for placements in each])
        lengths = np.array([len(path) for path in paths])
        layout = Layout.build(seen.intervals.take(interval), lengths, dt)
        jumps = np.array([flag for path in paths for flag in (*path, False)])
        placement = compiled(place_jumps, "capacity")(layout, jumps, capacity=int(jumps.sum()))
        offset = (np.cumsum(substeps) - substeps)[interval][layout.path]
        noise = jnp.zeros((substeps.sum(), layout.x.shape[1]))
        return cls(
            direct,
            layout,
            placement,
            interval,
            offset + layout.place * layout.live,
            noise,
            len(each),
        )

    def interval_log_weights(self, dynamics: Dynamics) -> Array:
        bridge = build_bridge(self.layout, self.placement, self.noise[self.innovation])
        weights = log_weights(dynamics, self.layout, bridge)
        top = jax.ops.segment_max(jax.lax.stop_gradient(weights), self.interval, self.intervals)
        shares = jnp.exp(weights - top[self.interval])
        return top + jnp.log(jax.ops.segment_sum(shares, self.interval, self.intervals))

    def log_likelihood(self, dynamics: Dynamics) -> Array:
        imputed = self.interval_log_weights(dynamics).sum()
        return imputed + (self.direct.log_likelihood(dynamics) if self.direct else 0.0)

    def describe(self) -> str:
        return _describe(self.layout, self.intervals)
