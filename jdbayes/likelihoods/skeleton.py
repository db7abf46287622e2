"""The data-augmented likelihood, in the forms that samplers need, on the one density of `bridge`.

In one dimension, intervals for which one closed-form step is accurate go in a table, `direct`.
"""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.likelihoods.bridge import (
    Bridge,
    Leaps,
    Skeletons,
    build_bridge,
    log_steps,
    log_weights,
    nodes,
)
from jdbayes.likelihoods.guides import FLOW_STEPS, Intervals
from jdbayes.likelihoods.layout import Layout
from jdbayes.likelihoods.placements import Placements, places_within
from jdbayes.likelihoods.survey import Survey
from jdbayes.likelihoods.table import Table
from jdbayes.numerics import Floats, Integers, Leaf, pad_to, round_up, round_up_finely

# A one-step interval has its jump summed out once that is about this likely.
WORTH_SUMMING = 0.2
# Intervals this likely to jump, or this rough, get local moves as well as independent ones.
HARD_PROBABILITY, HARD_ROUGHNESS = 0.05, 3.0


def _describe(substeps: Integers) -> str:
    return f"skeleton, {(substeps > 1).sum()} intervals split into up to {substeps.max()} sub-steps"


def _room_for(flagged: Floats) -> int:
    """From each path's expected flags. Where jumps are rare, their rate is the least certain."""
    total = flagged.sum() + 0.025 * len(flagged)
    return round_up_finely(1.1 * total + 6 * np.sqrt(total), 64)


def _padded(layout: Layout) -> Layout:
    return layout.padded(
        round_up_finely(len(layout.first), 64), round_up_finely(len(layout.path), 256)
    )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Paths:
    """One path for each of some intervals.

    `chances` are, per path, those with which a fresh proposal flags no sub-step, one, two, or a
    random number with mean `scatter`. `capacity` is how many flagged slots the compiled code has
    room for in a proposal.
    """

    layout: Layout
    leaps: Leaps | None
    chances: Leaf
    scatter: Leaf
    capacity: int = jax.tree.static()

    @classmethod
    def build(cls, seen: Survey, substeps: Integers) -> "Paths":
        jump, expected, split = seen.jump_probability, seen.expected_jumps, substeps > 1
        lumped = ~split * np.minimum(jump / WORTH_SUMMING, 1)
        # A jump that relaxes or cancels is rare, and the closed form cannot see it. It is proposed
        # far more often than it occurs, or a chain that found one would seldom leave it.
        hiding = split * np.minimum(expected * (0.3 + seen.landing_roughness**2), 0.3)
        several = split * seen.several_probability + hiding / 2
        one = lumped + (1 - lumped) * jump + 0.1 * expected + hiding
        chances = np.column_stack([1.02 - jump, one, several, several * (0.1 + expected)])
        chances[:, 0] *= 1 - lumped + 1e-12
        chances /= chances.sum(1, keepdims=True)
        scatter = np.minimum(2 + expected, 0.7 * substeps)
        layout = _padded(Layout.build(seen.intervals, substeps, lumped))
        capacity = _room_for(chances @ [0, 1, 2, 0] + chances[:, 3] * scatter)
        size = len(layout.first)
        return cls(layout, seen.leaps, pad_to(chances, size), pad_to(scatter, size, 0.0), capacity)

    def bridge_for(self, skeletons: Skeletons) -> Bridge:
        return build_bridge(self.layout, self.leaps, skeletons, self.capacity)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ImputedSkeleton:
    """The likelihood given one path per interval. `skeleton_moves` samples those paths.

    `hard` repeats the paths that need more moves, which are at `hard_paths` and `hard_slots` among
    them all. Indices for padding are out of range. `capacity` is the room for accepted flags.
    """

    direct: Table | None
    paths: Paths
    hard: Paths | None
    hard_paths: Leaf
    hard_slots: Leaf
    bridge: Bridge | None
    capacity: int = jax.tree.static()

    @classmethod
    def build(cls, direct: Table | None, seen: Survey, substeps: Integers) -> "ImputedSkeleton":
        paths = Paths.build(seen, substeps)
        difficulty = np.maximum(
            seen.jump_probability / HARD_PROBABILITY, seen.roughness / HARD_ROUGHNESS
        )
        difficulty *= substeps > 1
        chosen = np.flatnonzero(difficulty >= min(1, difficulty.max()))
        hard = Paths.build(seen.take(chosen), substeps[chosen])
        slots = paths.layout.first[chosen[hard.layout.path]] + hard.layout.place
        slots[~hard.layout.live] = len(paths.layout.path)
        chosen = pad_to(chosen, len(hard.scatter), len(paths.scatter))
        jump, several = seen.jump_probability, seen.several_probability
        usual = np.where(
            substeps > 1, 1.2 * (jump + several), np.minimum(1.2 * jump / WORTH_SUMMING, 1)
        )
        return cls(direct, paths, hard, chosen, slots, None, _room_for(usual))

    def start(self) -> Skeletons:
        """Straight bridges, with a jump where one is likely: last, so it has no time to relax."""
        layout = self.paths.layout
        likely = (self.paths.chances[:, 0] < 0.5)[layout.path]
        jumps = likely & (layout.place == layout.substeps[layout.path] - 1)
        return Skeletons(jumps, jnp.zeros_like(layout.ahead), jnp.zeros(len(jumps)))

    def given(self, bridge: Bridge | None) -> "ImputedSkeleton":
        """Only what the likelihood reads, so that the rest never causes a new compilation."""
        paths = replace(self.paths, leaps=None, capacity=0)
        return ImputedSkeleton(self.direct, paths, None, None, None, bridge, 0)

    def log_likelihood(self, dynamics: Dynamics) -> Array:
        assert self.bridge is not None
        imputed = log_weights(dynamics, self.paths.layout, self.bridge).sum()
        return imputed + (self.direct.log_likelihood(dynamics) if self.direct else 0.0)

    def regression(self, dynamics: Dynamics) -> tuple[Array, Array, Array]:
        """Each sub-step's start, what the drift there misses of its velocity, and the precision."""
        assert self.bridge is not None
        layout, states = self.paths.layout, nodes(dynamics, self.paths.layout, self.bridge)[0]
        velocity = (jnp.roll(states, -1, 0) - states) / layout.h[:, None]
        precision = layout.h / jax.vmap(dynamics.sigma_at)(states)[:, 0, 0] ** 2
        quiet = layout.live & ~self.bridge.jumps
        return states, velocity - jax.vmap(dynamics.drift_at)(states), quiet * precision

    def substeps(self) -> Integers:
        return np.asarray(self.paths.layout.substeps)

    def describe(self) -> str:
        return _describe(self.substeps())


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SummedSkeleton:
    """The likelihood given the innovations alone, with the places of the jumps summed out.

    It is smooth in everything, so NUTS can sample the innovations. An interval has one path for
    each placement, and they share its innovations. Every place of a lone jump is there; those of
    several jumps are a fixed sample, which is larger where several are more likely.
    """

    direct: Table | None
    layout: Layout
    leaps: Leaps | None
    skeletons: Skeletons
    interval: Leaf
    log_share: Leaf
    innovation: Leaf
    noise: Leaf
    intervals: int = jax.tree.static()
    capacity: int = jax.tree.static()

    @classmethod
    def build(cls, direct: Table | None, seen: Survey, substeps: Integers) -> "SummedSkeleton":
        rng, worth_placing = np.random.default_rng(0), seen.jump_probability > 0.03
        several = np.ceil(48 * np.sqrt(seen.several_probability + 1e-9))
        counts = np.column_stack([np.ones_like(substeps), worth_placing * substeps, several])
        placements = Placements.draw(seen, substeps, counts.astype(int), rng)
        layout, jumps = placements.lay_out(seen, rng)
        skeletons = Skeletons(layout.spread(jumps), None, rng.random(len(layout.path)))
        # A single step needs no innovation, so it borrows the first.
        own = substeps * (substeps > 1)
        first = np.repeat(
            ((np.cumsum(own) - own) * (own > 0))[placements.interval], placements.substeps
        )
        innovation = layout.spread(first + places_within(placements.substeps))
        noise = np.zeros((own.sum(), layout.x.shape[1]))
        shared = placements.interval, placements.log_share, innovation, noise
        return cls(
            direct, layout, seen.leaps, skeletons, *shared, len(substeps), int(jumps.sum()) + 1
        )

    def interval_log_weights(self, dynamics: Dynamics) -> Array:
        skeletons = self.skeletons._replace(noise=self.noise[self.innovation])
        bridge = build_bridge(self.layout, self.leaps, skeletons, self.capacity)
        weights = log_weights(dynamics, self.layout, bridge) + self.log_share
        top = jax.ops.segment_max(jax.lax.stop_gradient(weights), self.interval, self.intervals)
        shares = jnp.exp(weights - top[self.interval])
        return top + jnp.log(jax.ops.segment_sum(shares, self.interval, self.intervals))

    def log_likelihood(self, dynamics: Dynamics) -> Array:
        imputed = self.interval_log_weights(dynamics).sum()
        return imputed + (self.direct.log_likelihood(dynamics) if self.direct else 0.0)

    def substeps(self) -> Integers:
        return self.layout.substeps[np.unique(self.interval, return_index=True)[1]]

    def describe(self) -> str:
        return _describe(self.substeps())


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BareSkeleton:
    """One step per interval, with jumps only where `is_open`: quick, for a start or a rough fit."""

    layout: Layout
    states: Leaf
    jumps: Leaf
    flagged: Leaf

    @classmethod
    def build(cls, x: Floats, y: Floats, dt: Floats, is_open: np.ndarray) -> "BareSkeleton":
        still = np.broadcast_to(0.0, (len(x), FLOW_STEPS + 1, x.shape[1]))
        intervals = Intervals(x, y, dt, still, still)
        layout = _padded(Layout.build(intervals, np.ones(len(x), int), 1.0 * is_open))
        states = np.where(layout.live[:, None], x[layout.path], y[layout.path])
        jumps = layout.spread(is_open)
        flagged = np.append(np.flatnonzero(jumps), len(jumps) - 1)
        return cls(layout, states, jumps, pad_to(flagged, round_up(len(flagged), 32)))

    def log_likelihood(self, dynamics: Dynamics) -> Array:
        jumps = self.jumps & dynamics.has_jumps
        return log_steps(dynamics, self.layout, jumps, self.flagged, self.states).sum()

    def describe(self) -> str:
        return "one step, tilted toward many"
