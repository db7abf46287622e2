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
from jdbayes.likelihoods.path_sets import WORTH_SUMMING, Paths, SomePaths, padded, room_for
from jdbayes.likelihoods.placements import Placements, places_within
from jdbayes.likelihoods.survey import Survey
from jdbayes.likelihoods.table import Table
from jdbayes.numerics import Floats, Integers, Leaf, pad_to, round_up

# Intervals this likely to jump, or this rough, get local moves as well as independent ones.
HARD_PROBABILITY, HARD_ROUGHNESS = 0.05, 3.0
# A flag with this variance is in doubt. That matters if all add up to this share of the jumps.
DOUBT, DOUBTFUL_SHARE = 0.002, 0.1


def _describe(substeps: Integers) -> str:
    return f"skeleton, {(substeps > 1).sum()} intervals split into up to {substeps.max()} sub-steps"


def _worth_shadows(seen: Survey, split: np.ndarray) -> Integers:
    """Nothing vets a shadow, so none is cast where the process might not be defined. A scalar
    series leaves most of its doubtful intervals to the table, or to the grid."""
    jump = seen.jump_probability
    doubt = jump * (1 - jump) * (split & seen.roomy) * (seen.intervals.x.shape[1] > 1)
    return np.flatnonzero((doubt > DOUBT) & (doubt.sum() > DOUBTFUL_SHARE * jump.sum()))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GivenPaths:
    """The likelihood given the paths of a `bridge`. The last are shadows of those in `shadowed`,
    and each such pair is summed."""

    direct: Table | None
    layout: Layout
    shadowed: Leaf
    bridge: Bridge | None

    def given(self, bridge: Bridge) -> "GivenPaths":
        return replace(self, bridge=bridge)

    def log_weights_and_odds(self, dynamics: Dynamics) -> tuple[Array, Array]:
        """The weight of each path, and the odds of each shadow against its path."""
        assert self.bridge is not None
        weights = log_weights(dynamics, self.layout, self.bridge)
        if self.shadowed is None:
            return weights, jnp.zeros(0)
        own, shadows = jnp.split(weights, [len(weights) - len(self.shadowed)])
        shadows = jnp.where(jnp.isnan(shadows), -jnp.inf, shadows)
        return own, shadows - own.at[self.shadowed].get(mode="fill", fill_value=0)

    def log_likelihood(self, dynamics: Dynamics) -> Array:
        weights, odds = self.log_weights_and_odds(dynamics)
        imputed = weights.sum() + jax.nn.softplus(odds).sum()
        return imputed + (self.direct.log_likelihood(dynamics) if self.direct else 0.0)

    def regression(self, dynamics: Dynamics) -> tuple[Array, Array, Array]:
        """Each sub-step's start, what the drift there misses of its velocity, and the precision."""
        assert self.bridge is not None
        layout, states = self.layout, nodes(dynamics, self.layout, self.bridge)[0]
        velocity = (jnp.roll(states, -1, 0) - states) / layout.h[:, None]
        precision = layout.h / jax.vmap(dynamics.sigma_at)(states)[:, 0, 0] ** 2
        quiet = layout.live & ~self.bridge.jumps
        return states, velocity - jax.vmap(dynamics.drift_at)(states), quiet * precision


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ImputedSkeleton:
    """One path for each interval, which `skeleton_moves` samples.

    The `hard` ones need more moves. The `doubtful` ones may or may not jump, and have shadows,
    which follow the paths in `layout`. `capacity` is the room for accepted flags.
    """

    direct: Table | None
    layout: Layout
    paths: Paths
    hard: SomePaths
    doubtful: SomePaths | None
    capacity: int = jax.tree.static()

    @classmethod
    def build(cls, direct: Table | None, seen: Survey, substeps: Integers) -> "ImputedSkeleton":
        paths, split = Paths.build(seen, substeps), substeps > 1
        jump, several, layout = seen.jump_probability, seen.several_probability, paths.layout
        difficulty = split * np.maximum(jump / HARD_PROBABILITY, seen.roughness / HARD_ROUGHNESS)
        hard = SomePaths.of(layout, seen, np.flatnonzero(difficulty >= min(1, difficulty.max())))
        usual = np.where(split, 1.2 * (jump + several), np.minimum(1.2 * jump / WORTH_SUMMING, 1))
        chosen = _worth_shadows(seen, split)
        doubtful = SomePaths.of(layout, seen, chosen) if len(chosen) else None
        layout = layout.followed_by(doubtful.layout) if doubtful else layout
        return cls(direct, layout, paths, hard, doubtful, room_for(usual))

    def without_shadows(self) -> "ImputedSkeleton":
        return replace(self, layout=self.paths.layout, doubtful=None)

    def start(self) -> Skeletons:
        """Straight bridges, with a jump where one is likely: last, so it has no time to relax."""
        layout = self.paths.layout
        likely = (self.paths.chances[:, 0] < 0.5)[layout.path]
        jumps = likely & (layout.place == layout.substeps[layout.path] - 1)
        return Skeletons(jumps, jnp.zeros_like(layout.ahead), jnp.zeros(len(jumps)))

    def given(self, bridge: Bridge | None) -> GivenPaths:
        """Only what the likelihood reads, so that the rest never causes a new compilation."""
        return GivenPaths(self.direct, self.layout, self.doubtful and self.doubtful.index, bridge)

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
        layout = padded(Layout.build(intervals, np.ones(len(x), int), 1.0 * is_open))
        states = np.where(layout.live[:, None], x[layout.path], y[layout.path])
        jumps = layout.spread(is_open)
        flagged = np.append(np.flatnonzero(jumps), len(jumps) - 1)
        return cls(layout, states, jumps, pad_to(flagged, round_up(len(flagged), 32)))

    def log_likelihood(self, dynamics: Dynamics) -> Array:
        jumps = self.jumps & dynamics.has_jumps
        return log_steps(dynamics, self.layout, jumps, self.flagged, self.states).sum()

    def describe(self) -> str:
        return "one step, tilted toward many"
