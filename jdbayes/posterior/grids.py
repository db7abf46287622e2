"""Which grid to try first, which next, and which to check them against."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jdbayes.likelihoods.axis import PROBES, Axis
from jdbayes.likelihoods.matrix import Matrix, nodes_needed
from jdbayes.likelihoods.scalar_density import Profile, fitted_axis, profile
from jdbayes.likelihoods.table import Table
from jdbayes.numerics import Floats, round_up, round_up_finely
from jdbayes.observations import Transitions
from jdbayes.posterior.target import Space

type Grid = Matrix | Table

# Up to this many pilot steps wide, a series counts as coarsely sampled.
COARSE = 58
# An exact density is taken at each of so many transitions, with no table.
FEW = 1024
# Times count as irregular with more lengths of step than this.
IRREGULAR = 32
# Few jumps fall short of this share of the hole's edge.
CALM_EDGES = 0.6
MOST_WORKING_NODES = 384
AFFORDABLE_NODES, MOST_REFERENCE_NODES = 512, 768
REFERENCE_MARGIN = 9
# A matrix is crowded if the fitted sigma needs so many times its nodes.
CROWDED = 1.3
# A few states beyond an empty stretch of so many pilot steps are strays, which no grid spans.
STRAY_GAP, MOST_STRAYS = 40, 32


@dataclass(frozen=True)
class Grids:
    transitions: Transitions
    space: Space

    @property
    def _whole_range(self) -> tuple[float, float]:
        x, y = self.transitions.x, self.transitions.y
        return min(x.min(), y.min()), max(x.max(), y.max())

    @cached_property
    def _range(self) -> tuple[float, float]:
        """Of the states, less any strays. Their transitions take one closed-form step that nothing
        checks, so there are none if a reference matrix could span them."""
        whole = Axis(*self._whole_range, self.space.frame.step_at)
        if not self.has_closed_form or 1.2 * nodes_needed(whole, 2) <= MOST_REFERENCE_NODES:
            return self._whole_range
        states = np.append(self.transitions.x, self.transitions.y)
        count, ends = 1 + 2 * min(MOST_STRAYS, len(self.transitions) // 100), []
        for sign in (1, -1):
            inward = sign * np.sort(np.partition(sign * states, count)[:count])
            step = self.space.frame.step_at(inward)
            wide = np.abs(np.diff(inward)) > STRAY_GAP * np.sqrt(step[1:] * step[:-1])
            ends.append(inward[np.flatnonzero(np.append(True, wide))[-1]])
        return ends[0], ends[1]

    def _pilot_axis(self, margin: float) -> Axis:
        ends, step_at = np.array(self._range), self.space.frame.step_at
        low, high = ends + np.array([-margin, margin]) * step_at(ends)
        # A known coefficient, such as a square root, may not be defined all through the margin.
        defined = self._fitted_axis(self.space.whitening.flat_loc, margin)
        return Axis(max(low, defined.low), min(high, defined.high), step_at)

    def _fitted_axis(self, theta: Floats, margin: float) -> Axis:
        frame = self.space.frame
        margins = margin * frame.step_at(np.array(self._range))
        return fitted_axis(self.space, theta, *self._range, frame.dt, margins)

    def _halvings(self, squarings: int) -> int:
        """Of the typical step, to the shortest that a matrix will hold."""
        to_shortest = np.log2(self.transitions.typical_step / self.transitions.step.min())
        most = max(squarings - 2, 1) if self.has_closed_form else squarings - 1
        return min(int(np.ceil(to_shortest - 1e-9)), most)

    def _nodes(self, axis: Axis, squarings: int) -> float:
        return nodes_needed(axis, squarings, self._halvings(squarings))

    def _matrix(
        self,
        axis: Axis,
        size: int,
        squarings: int,
        keep: np.ndarray | bool = True,
        lean: bool = False,
    ) -> Matrix:
        """A `lean` one is for irregular times: it has half the lengths of step, and looks for no
        jump in a short step with a small move."""
        data, frame, halvings = self.transitions, self.space.frame, self._halvings(squarings)
        long = data.step >= data.typical_step / 2**halvings * (1 - 1e-9)
        low, high = self._range
        long &= (np.minimum(data.x, data.y) >= low) & (np.maximum(data.x, data.y) <= high)
        long, short = keep & long, keep & ~long
        pairs, sizes = (data.x[long], data.y[long], data.step[long]), (squarings, halvings, lean)
        matrix = Matrix.build(*pairs, axis, size, data.typical_step, *sizes)[0]
        calm = np.zeros_like(short)
        if lean and self.space.sticks:
            usual = 3 * frame.step_at(data.x) * np.sqrt(data.step / frame.dt)
            hidden = CALM_EDGES * np.asarray(frame.edge_at(data.x))
            calm = short & (np.abs(data.y - data.x) < np.minimum(usual, hidden))
        parts = (short & ~calm, False), (calm, True)
        tables = (replace(self.table(own), calm=is_calm) for own, is_calm in parts if own.any())
        return replace(matrix, short=tuple(tables))

    def table(self, keep: np.ndarray | slice = slice(None), fineness: float = 1.0) -> Table:
        if not self.has_closed_form:
            raise ValueError(
                "The series is sampled too finely or too unevenly for a jump law that is not "
                "normal. Give sizes as a MixtureSameFamily of normals, or leave it to be learned."
            )
        data, frame = self.transitions, self.space.frame
        pairs = data.x[keep], data.y[keep], data.step[keep]
        if self.is_exact and (self.space.model.positive or len(data) <= FEW):
            fineness = np.inf  # the nodes of a table would also stray below zero
        # Rows follow the curves' own scale, on which their detail is even.
        rows = Axis(*self._range, lambda state: np.hypot(state - frame.anchor, frame.width))
        return Table.build(*pairs, rows, lambda x: frame.step_at(x) / np.sqrt(frame.dt), fineness)

    @cached_property
    def _at_start(self) -> Profile:
        states, theta = np.linspace(*self._whole_range, PROBES), self.space.whitening.flat_loc
        return profile(self.space, theta, states, self.space.frame.dt)

    @property
    def has_closed_form(self) -> bool:
        return bool(self._at_start.closed_form.all())

    @property
    def is_exact(self) -> bool:
        return bool(self._at_start.exact.all())

    def first(self) -> Grid:
        if self.is_exact:
            return self.table()
        axis = self._pilot_axis(3)
        if self.has_closed_form and axis.length > COARSE:
            return self.table()
        # Longer series have narrower posteriors, so they start finer.
        squarings = 2 + int(np.searchsorted([20_000, 200_000, 2_000_000], len(self.transitions)))
        size = round_up(self._nodes(axis, squarings), 64)
        if size > MOST_WORKING_NODES:
            return self.table()
        if lean := len(np.unique(self.transitions.step)) > IRREGULAR:
            size = max(round_up_finely(self._nodes(axis, squarings) / 1.1), 64)
        # For a short series, more sub-steps are worth a little crowding of the nodes.
        squarings += squarings == 2 and self._nodes(axis, 3) <= 1.15 * size
        return self._matrix(axis, size, squarings, lean=lean)

    def finer_table(self, grid: Grid) -> Table:
        return self.table(fineness=2.0 * getattr(grid, "fineness", 1.0))

    def is_crowded(self, grid: Grid, theta: Floats) -> bool:
        if not isinstance(grid, Matrix):
            return False
        return self._nodes(self._fitted_axis(theta, 3), grid.squarings) > CROWDED * len(grid.nodes)

    def finer(self, grid: Grid, theta: Floats) -> Grid | None:
        """A matrix for the fitted sigma with more nodes or sub-steps, unless that is too slow."""
        margin, squarings, nodes, lean = 3, 2, 0, False
        if isinstance(grid, Matrix):
            margin, squarings, nodes = 6, grid.squarings + 1, len(grid.nodes)
            if self.is_crowded(grid, theta):
                # More nodes may do, even with fewer sub-steps if a table can take the short steps.
                squarings = max(grid.squarings - self.has_closed_form, 2)
                margin, lean = 3, grid.sparse
        axis = self._fitted_axis(theta, margin)
        size = round_up_finely(max(self._nodes(axis, squarings), nodes + 1, 64), 32)
        return None if size > MOST_WORKING_NODES else self._matrix(axis, size, squarings, lean=lean)

    def part_of_reference(self, whole: Matrix, theta: Floats, keep: np.ndarray) -> Matrix:
        axis = self._fitted_axis(theta, REFERENCE_MARGIN)
        return self._matrix(axis, len(whole.nodes), whole.squarings, keep)

    def reference(self, grid: Grid, theta: Floats, extra: int = 0) -> Grid:
        """Four or more times the sub-steps if affordable, on more nodes over a wider range.

        A table too wide for any matrix gets a finer table, which checks interpolation alone.
        """
        if self.is_exact:
            return self.finer_table(grid)
        axis = self._fitted_axis(theta, REFERENCE_MARGIN)
        least = grid.squarings + 1 if isinstance(grid, Matrix) else 2
        fewest_nodes = 1.5 * len(grid.nodes) if isinstance(grid, Matrix) else 0
        lengths = 2 * np.log2(np.max(self.transitions.step) / np.min(self.transitions.step))
        affordable = AFFORDABLE_NODES if lengths < 8 else MOST_WORKING_NODES
        for squarings in range(((least + 1) | 1) + 2 * extra, least - 1, -1):
            size = round_up(max(1.1 * self._nodes(axis, squarings), fewest_nodes), 256)
            if size <= (affordable if squarings > least else MOST_REFERENCE_NODES):
                return self._matrix(axis, size, squarings)
        if isinstance(grid, Matrix):
            return self._matrix(axis, MOST_REFERENCE_NODES, least)
        return self.finer_table(grid)
