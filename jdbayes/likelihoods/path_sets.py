"""Sets of imputed paths, with how often to propose jumps in them and how much room those need."""

from dataclasses import dataclass
from typing import Self

import jax
import numpy as np

from jdbayes.likelihoods.bridge import Bridge, Leaps, Skeletons, build_bridge
from jdbayes.likelihoods.layout import Layout
from jdbayes.likelihoods.survey import Survey
from jdbayes.numerics import Floats, Integers, Leaf, pad_to, round_up_finely

# A one-step interval has its jump summed out once that is about this likely.
WORTH_SUMMING = 0.2


def room_for(flagged: Floats) -> int:
    """From each path's expected flags. Where jumps are rare, their rate is the least certain."""
    total = flagged.sum() + 0.025 * len(flagged)
    return round_up_finely(1.1 * total + 6 * np.sqrt(total), 64)


def padded(layout: Layout) -> Layout:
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
        layout = padded(Layout.build(seen.intervals, substeps, lumped))
        capacity = room_for(chances @ [0, 1, 2, 0] + chances[:, 3] * scatter)
        size = len(layout.first)
        return cls(layout, seen.leaps, pad_to(chances, size), pad_to(scatter, size, 0.0), capacity)

    def bridge_for(self, skeletons: Skeletons) -> Bridge:
        return build_bridge(self.layout, self.leaps, skeletons, self.capacity)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class SomePaths(Paths):
    """Some of a set's paths again, with their `index` and `slots` there. Those of padding are out
    of range."""

    index: Leaf
    slots: Leaf

    @classmethod
    def of(cls, whole: Layout, seen: Survey, chosen: Integers) -> Self:
        own = Paths.build(seen.take(chosen), whole.substeps[chosen])
        slots = whole.first[chosen[own.layout.path]] + own.layout.place
        slots[~own.layout.live] = len(whole.path)
        return cls(**vars(own), index=pad_to(chosen, len(own.scatter), len(whole.x)), slots=slots)

    def taken_from(self, every: Skeletons) -> Skeletons:
        return jax.tree.map(
            lambda whole: whole.at[self.slots].get(mode="fill", fill_value=0), every
        )

    def put_into(self, every: Skeletons, own: Skeletons) -> Skeletons:
        return jax.tree.map(
            lambda whole, part: whole.at[self.slots].set(part, mode="drop"), every, own
        )
