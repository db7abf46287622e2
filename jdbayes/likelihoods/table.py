"""The grid for fine sampling: one closed-form step, tabulated on (state, change, length of step).

Interpolation weights do not depend on the parameters, so they are added up once, and the log
likelihood is a weighted sum over nodes whose number does not grow with the series.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import jax
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.likelihoods import step
from jdbayes.likelihoods.axis import Axis, StepSize
from jdbayes.likelihoods.stencil import POINTS, TIME_POINTS, Stencil, time_shares
from jdbayes.numerics import Floats, Integers, Leaf, pad_to, round_up_finely

# About how many nodes the table of one length of step has. Fewer transitions are not worth one.
LAYER = 1024
LARGEST_MOVES = 256
TIME_SPACING = 0.8


def _layers(steps: Floats, fineness: float) -> Iterator[tuple[Integers, Floats]]:
    """Groups of transitions that are worth tabulating, and the lengths of step to do that at."""
    lengths, which, counts = np.unique(steps, return_inverse=True, return_counts=True)
    for common in np.flatnonzero(counts > LAYER):
        yield np.flatnonzero(which == common), lengths[[common]]
    odd = np.flatnonzero(counts[which] <= LAYER)
    odd = odd[np.argsort(steps[odd])][LARGEST_MOVES : -LARGEST_MOVES // 4]
    if len(odd):
        ends = steps[odd[[0, -1]]] * [0.99, 1.01]
        count = max(int(fineness * np.ptp(np.log(ends)) / TIME_SPACING) + 2, TIME_POINTS)
        if len(odd) > 0.7 * count * LAYER * fineness**2:
            yield odd, np.geomspace(ends[0], ends[1], count)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Table:
    """The largest moves and the rarest steps are few and far apart: they are nodes themselves.

    A `calm` table is for moves too small to be jumps, and leaves out the paths that hold one.
    """

    x: Leaf
    y: Leaf
    steps: Leaf
    weights: Leaf
    fineness: float
    calm: bool = jax.tree.static(default=False)
    precision: type = jax.tree.static(default=np.float64)

    @classmethod
    def build(
        cls, x: Floats, y: Floats, steps: Floats, axis: Axis, noise: StepSize, fineness: float
    ) -> "Table":
        """`noise` is a rough sigma, which sets the scale of the changes. With infinite
        `fineness` every transition is a node."""
        density = fineness * max(1.0, (len(x) / 20_000) ** (1 / 6))
        direct, parts = np.ones(len(x), bool), []
        for group, times in _layers(steps, density) if np.isfinite(density) else ():
            rows = int(28 * density)
            warped = np.arcsinh((y - x)[group] / (1.5 * noise(x[group]) * np.sqrt(steps[group])))
            smaller = np.argsort(-np.abs(warped))[LARGEST_MOVES:]
            smaller = smaller[(axis.low <= x[group[smaller]]) & (x[group[smaller]] <= axis.high)]
            group, warped, spacing = group[smaller], warped[smaller], 0.16 / density
            low = warped.min() - POINTS / 2 * spacing
            position = (warped - low) / spacing
            shape, shares = (rows, int(position.max()) + POINTS), time_shares(steps[group], times)
            summed = Stencil(
                axis.position(x[group], rows), position, shape, shares
            ).summed_weights()
            layer, row, column = np.nonzero(summed)
            start = axis.nodes(rows)[0][row]
            change = 1.5 * noise(start) * np.sqrt(times[layer]) * np.sinh(low + spacing * column)
            parts.append((start, start + change, times[layer], summed[layer, row, column]))
            direct[group] = False
        parts.append((x[direct], y[direct], steps[direct], np.ones(direct.sum())))
        starts, ends, lengths, counts = (np.concatenate(part) for part in zip(*parts, strict=True))
        size = round_up_finely(len(starts), 256)
        starts, ends = (pad_to(states[:, None], size) for states in (starts, ends))
        return cls(starts, ends, pad_to(lengths, size), pad_to(counts, size, 0.0), fineness)

    def in_single_precision(self) -> "Table":
        return replace(self, precision=np.float32)

    def log_likelihood(self, dynamics: Dynamics) -> Array:
        nodes = self.x, self.y, self.steps
        return self.weights @ step.log_terms(dynamics, *nodes, precision=self.precision)[self.calm]

    def describe(self) -> str:
        if np.isinf(self.fineness):
            return "the exact density of each transition"
        return f"grid, one closed-form step on a table of {len(self.x)} nodes"
