"""Where the sub-steps of many imputed paths lie in one flat array.

Each sub-step has a slot, which starts at its node. A path has one more slot for its end point,
unless the next path starts there.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.likelihoods.guides import FLOW_STEPS, Intervals
from jdbayes.numerics import Floats, Integers, Leaf, pad_to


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

    def followed_by(self, later: "Layout") -> "Layout":
        later = later._replace(first=later.first + len(self.path), path=later.path + len(self.x))
        return Layout._make(map(np.concatenate, zip(self, later, strict=True)))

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
