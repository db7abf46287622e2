"""Imputed paths between observations, in any dimension, and their density.

A skeleton says which sub-steps of an interval hold jumps, and gives each sub-step a standard normal
innovation. These fix a path from x to y: a guide that follows the drift, plus a Brownian bridge
whose jumping sub-steps are allowed to be long. The path's weight is its density under the process
over the density of that construction, so summing over the jumps' places and averaging over the
innovations gives the transition density. The bridge is scaled by sigma, so that holding the
innovations fixed does not hold sigma fixed.

All paths lie end to end in one array of slots: one per sub-step, and one more for the end point.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics, normal_parts
from jdbayes.likelihoods import step
from jdbayes.numerics import Floats, Integers, Leaf, apply, gram


class Intervals(NamedTuple):
    """What the construction uses of each interval. It is fixed before sampling.

    `ahead` (interval, time, d) is the flow of the drift from x at evenly spaced times, and `behind`
    the flow that ends at y. `jump_variance` is a jump's mean square over the diffusion's in dt.
    """

    x: Leaf
    y: Leaf
    ahead: Leaf
    behind: Leaf
    jump_variance: Leaf

    def take(self, index: Integers) -> "Intervals":
        return Intervals(*(field[index] for field in self))


def _flow(dynamics: Dynamics, start: Array, h: float, limit: Array, steps: int) -> Array:
    def advance(state: Array, _: None) -> tuple[Array, Array]:
        # Backward flows blow up and forward ones may be stiff: a guide need only be near.
        moved = state + jnp.clip(h * dynamics.drift_at(state), -limit / 4, limit / 4)
        return jnp.clip(moved, start - limit, start + limit), state

    return jax.lax.scan(advance, start, length=steps + 1)[1]


def describe_intervals(dynamics: Dynamics, x: Array, y: Array, dt: float) -> Intervals:
    def one(x: Array, y: Array) -> Intervals:
        diffusion = jnp.trace(gram(dynamics.sigma_at(x))) * dt
        jump = dynamics.sizes_at(x).mean_square() if dynamics.has_jumps else 0.0
        jump = jnp.maximum(jump, ((y - x) ** 2).sum())
        limit = jnp.sqrt(jump + diffusion)
        ahead = _flow(dynamics, x, dt / 16, limit, 16)
        behind = _flow(dynamics, y, -dt / 16, 0.7 * limit, 16)[::-1]
        return Intervals(x, y, ahead, behind, jump / diffusion)

    return jax.vmap(one)(x, y)


class Layout(NamedTuple):
    """Paths in slots. The first five fields are per path, the rest per slot."""

    x: Leaf
    y: Leaf
    substeps: Leaf
    first: Leaf
    jump_variance: Leaf
    path: Leaf
    place: Leaf
    live: Leaf
    h: Leaf
    ahead: Leaf
    behind: Leaf

    @classmethod
    def build(cls, intervals: Intervals, substeps: Integers, dt: float) -> "Layout":
        path = np.repeat(np.arange(len(substeps)), substeps + 1)
        first = np.cumsum(substeps + 1) - substeps - 1
        place, count = np.arange(len(path)) - first[path], substeps[path]

        def increments(flow: Floats) -> Floats:
            time = place / count * (flow.shape[1] - 1)
            before = np.minimum(time.astype(int), flow.shape[1] - 2)
            share = (time - before)[:, None]
            states = (1 - share) * flow[path, before] + share * flow[path, before + 1]
            return np.diff(states, axis=0, append=states[-1:]) * (place < count)[:, None]

        per_path = intervals.x, intervals.y, substeps, first, intervals.jump_variance * substeps
        guides = increments(intervals.ahead), increments(intervals.behind)
        return cls(*per_path, path, place, place < count, dt / count, *guides)

    def per_path(self, values: Array) -> Array:
        return jax.ops.segment_sum(values, self.path, len(self.first), indices_are_sorted=True)

    def running(self, values: Array) -> tuple[Array, Array]:
        """For each slot, the sum over the earlier slots of its path, and over the whole path."""
        earlier = jnp.cumsum(values, 0) - values
        earlier -= earlier[self.first][self.path]
        return earlier, earlier[self.first + self.substeps][self.path]


class Placement(NamedTuple):
    """What follows from the places of the jumps alone."""

    jumps: Array
    jumping_slots: Array
    overflow: Array
    guide: Array
    variance: Array
    share: Array


def place_jumps(layout: Layout, jumps: Array, capacity: int) -> Placement:
    """At most `capacity` slots in all may hold jumps; paths beyond that get no weight."""
    variance = layout.live + jumps * jnp.asarray(layout.jump_variance)[layout.path]
    so_far, total = layout.running(variance)
    share = (so_far / total)[:, None]
    earlier, count = layout.running(jumps.astype(jnp.int32))
    before, after = (earlier == 0) & ~jumps, (earlier == count) & (count > 0)
    drifted, whole = layout.running(before[:, None] * layout.ahead + after[:, None] * layout.behind)
    x, y = jnp.asarray(layout.x)[layout.path], jnp.asarray(layout.y)[layout.path]
    guide = x + drifted + share * (y - x - whole)
    (slots,) = jnp.nonzero(jumps, size=capacity, fill_value=len(jumps) - 1)
    return Placement(jumps, slots, jumps & (jnp.cumsum(jumps) > capacity), guide, variance, share)


class Bridge(NamedTuple):
    """A path for unit sigma about its guide, and the log density of its construction."""

    placement: Placement
    wiggle: Array
    log_density: Array


def build_bridge(layout: Layout, placement: Placement, noise: Array) -> Bridge:
    d, noise = noise.shape[1], noise * layout.live[:, None]
    walk, whole = layout.running(jnp.sqrt(placement.variance)[:, None] * noise)
    log_variance = jnp.log(2 * np.pi * layout.h * (placement.variance + ~layout.live))
    steps = layout.per_path((noise**2).sum(1) + d * log_variance * layout.live)
    total = layout.per_path(placement.variance)
    end = (whole[layout.first] ** 2).sum(1) / total
    end += d * jnp.log(2 * np.pi * layout.h[layout.first] * total)
    wiggle = jnp.sqrt(layout.h)[:, None] * (walk - placement.share * whole)
    return Bridge(placement, wiggle, (end - steps) / 2)


def log_weights(dynamics: Dynamics, layout: Layout, bridge: Bridge) -> Array:
    """For each path, the log of its density under the process over that of its construction."""
    sigma = (jax.vmap(dynamics.sigma_at)(layout.x) + jax.vmap(dynamics.sigma_at)(layout.y)) / 2
    placement, h = bridge.placement, jnp.asarray(layout.h)
    states = placement.guide + apply(sigma[layout.path], bridge.wiggle)
    here = step.local(dynamics, jnp.concatenate([states, states[-1:]]))
    quiet = step.log_without_jumps(here.take(np.s_[:-1]), here.take(np.s_[1:]), h)
    terms = jnp.where(layout.live & ~placement.jumps, quiet, 0.0)
    if dynamics.has_jumps:
        at = placement.jumping_slots
        jumping = step.log_with_jumps(dynamics, here.take(at), here.take(at + 1), h[at])
        terms = terms.at[at].add(jnp.where(placement.jumps[at], jumping, 0.0))
        terms = jnp.where(placement.overflow, -jnp.inf, terms)
    unit = normal_parts(0 * layout.x, gram(sigma) / (2 * np.pi))[1]  # 1 / |det sigma|
    return layout.per_path(terms) - (layout.substeps - 1) * jnp.log(unit) - bridge.log_density
