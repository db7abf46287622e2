"""Where the sub-steps of many imputed paths lie in one flat array, and the flows that guide them.

Each sub-step has a slot, which starts at its node. A path has one more slot for its end point,
unless the next path starts there.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.numerics import Floats, Integers, Leaf, pad_to

FLOW_STEPS = 16


class Intervals(NamedTuple):
    """End points, the time between them, and guides that are fixed before sampling.

    `ahead` (interval, time, d) is the flow of the drift from x at evenly spaced times, and `behind`
    the flow that ends at y.
    """

    x: Leaf
    y: Leaf
    dt: Leaf
    ahead: Leaf
    behind: Leaf

    def take(self, index: Integers) -> "Intervals":
        return Intervals(*(field[index] for field in self))


def describe_intervals(dynamics: Dynamics, x: Array, y: Array, dt: Array) -> Intervals:
    def flow(start: Array, h: Array, limit: Array) -> Array:
        def advance(state: Array, _: None) -> tuple[Array, Array]:
            # Backward flows blow up and forward ones may be stiff: a guide need only be near.
            moved = state + jnp.clip(h * dynamics.drift_at(state), -limit / 4, limit / 4)
            return jnp.clip(moved, start - limit, start + limit), state

        return jax.lax.scan(advance, start, length=FLOW_STEPS + 1)[1]

    def one(x: Array, y: Array, dt: Array) -> Intervals:
        jump = dynamics.sizes_at(x).mean_square() if dynamics.has_jumps else 0.0
        diffusion = (dynamics.sigma_at(x) ** 2).sum(1) * dt
        limit = jnp.sqrt(jnp.maximum(jump, (y - x) ** 2) + diffusion)
        h = jnp.array([dt, -dt]) / FLOW_STEPS
        ahead, behind = jax.vmap(flow)(jnp.stack([x, y]), h, jnp.stack([limit, 0.7 * limit]))
        return Intervals(x, y, dt, ahead, behind[::-1])

    return jax.vmap(one)(x, y, dt)


class Layout(NamedTuple):
    """Paths in slots. The first four fields are per path, the rest per slot.

    `lumped` is the share of a one-step path's density without a jump that counts under its jump
    flag. At 1 the flag is always set, and the jump is summed out.
    """

    x: Leaf
    y: Leaf
    substeps: Leaf
    first: Leaf
    path: Leaf
    place: Leaf
    live: Leaf
    h: Leaf
    ahead: Leaf
    behind: Leaf
    lumped: Leaf

    @classmethod
    def build(
        cls, intervals: Intervals, substeps: Integers, lumped: Floats | float = 0.0
    ) -> "Layout":
        joined = np.append((intervals.y[:-1] == intervals.x[1:]).all(1), False)
        slots = substeps + ~joined
        path, first = np.repeat(np.arange(len(slots)), slots), np.cumsum(slots) - slots
        place, count = np.arange(len(path)) - first[path], substeps[path]
        live = place < count

        def increments(flow: Floats) -> Floats:
            time = np.minimum(np.stack([place, place + 1]), count) / count * FLOW_STEPS
            before = np.minimum(time.astype(int), FLOW_STEPS - 1)
            share = (time - before)[..., None]
            start, end = (1 - share) * flow[path, before] + share * flow[path, before + 1]
            return end - start

        guides = increments(intervals.ahead), increments(intervals.behind)
        lumped = np.minimum(lumped * (substeps == 1), 1 - 1e-12)[path] * live
        per_path = intervals.x, intervals.y, substeps, first
        return cls(*per_path, path, place, live, intervals.dt[path] / count, *guides, lumped)

    def padded(self, paths: int, slots: int) -> "Layout":
        """With empty paths and idle slots, so that similar layouts share compiled code."""
        return Layout._make(
            [pad_to(self.x, paths), pad_to(self.y, paths), pad_to(self.substeps, paths, 0)]
            + [pad_to(self.first, paths, slots - 1)]
            + [pad_to(field, slots) for field in self[4:]]
        )

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values given for each sub-step in turn, in their slots."""
        slots = np.zeros((len(self.live), *values.shape[1:]), values.dtype)
        slots[self.live] = values
        return slots

    def per_path(self, values: Array) -> Array:
        return jax.ops.segment_sum(values, self.path, len(self.first), indices_are_sorted=True)

    def running(self, values: Array) -> tuple[Array, Array]:
        """For each slot the sum over the earlier slots of its path, and for each path its total."""
        earlier = jnp.cumsum(values, 0) - values
        start = earlier[self.first]
        return earlier - start[self.path], earlier[self.first + self.substeps] - start
