"""Which grid to try first, which next, and which to check them against."""

from dataclasses import dataclass

import numpy as np

from jdbayes.likelihoods.axis import Axis
from jdbayes.likelihoods.grid import Grid, Matrix, Table, nodes_needed
from jdbayes.likelihoods.scalar_density import fitted_axis, profile
from jdbayes.numerics import Floats, round_up
from jdbayes.observations import Transitions
from jdbayes.posterior.target import Space

# Up to this many pilot steps wide, a series counts as coarsely sampled.
COARSE = 58
MOST_WORKING_NODES = 384
MOST_REFERENCE_NODES = 768


@dataclass(frozen=True)
class Grids:
    transitions: Transitions
    space: Space

    @property
    def _range(self) -> tuple[float, float]:
        x, y = self.transitions.x, self.transitions.y
        return min(x.min(), y.min()), max(x.max(), y.max())

    def _pilot_axis(self, margin: float) -> Axis:
        ends, step_at = np.array(self._range), self.space.frame.step_at
        low, high = ends + np.array([-margin, margin]) * step_at(ends)
        # A known coefficient, such as a square root, may not be defined all through the margin.
        defined = self._fitted_axis(self.space.whitening.flat_loc, margin)
        return Axis(max(low, defined.low), min(high, defined.high), step_at)

    def _fitted_axis(self, theta: Floats, margin: float) -> Axis:
        steps = self.space.frame.step_at(np.array(self._range)).max()
        return fitted_axis(self.space, theta, *self._range, self.transitions.dt, margin * steps)

    def _matrix(self, axis: Axis, size: int, squarings: int) -> Matrix:
        data = self.transitions
        return Matrix.build(data.x, data.y, data.dt, axis, size, squarings)[0]

    def table(self, keep: np.ndarray | slice = slice(None), fineness: float = 1.0) -> Table:
        x, y = self.transitions.x[keep], self.transitions.y[keep]
        fineness *= max(1.0, (len(x) / 20_000) ** (1 / 6))
        frame = self.space.frame
        # Rows follow the curves' own scale, on which their detail is even.
        rows = Axis(*self._range, lambda state: np.hypot(state - frame.centre, frame.spread))
        return Table.build(x, y, self.transitions.dt, rows, frame.step_at, fineness)

    def has_closed_form(self) -> bool:
        theta = self.space.whitening.flat_loc
        seen = profile(self.space, theta, np.linspace(*self._range, 257), self.transitions.dt)
        return bool(seen.closed_form.all())

    def first(self, closed_form: bool) -> Grid:
        axis = self._pilot_axis(3)
        if closed_form and axis.length > COARSE:
            return self.table()
        # Longer series have narrower posteriors, so they start finer.
        squarings = 2 + int(np.searchsorted([20_000, 200_000], len(self.transitions)))
        size = round_up(nodes_needed(axis, squarings), 64)
        if size > MOST_WORKING_NODES:
            raise ValueError(
                "The series is sampled too finely for a jump law that is not normal. Give sizes "
                "as a MixtureSameFamily of normals, or leave it to be learned."
            )
        # For a short series, more sub-steps are worth a little crowding of the nodes.
        squarings += squarings == 2 and nodes_needed(axis, 3) <= 1.15 * size
        return self._matrix(axis, size, squarings)

    def finer(self, grid: Grid, theta: Floats) -> Grid | None:
        """A matrix for the fitted sigma with more sub-steps, unless that would be too slow."""
        axis = self._fitted_axis(theta, 6)
        squarings, least = (
            (grid.squarings + 1, len(grid.nodes) + 1) if isinstance(grid, Matrix) else (2, 0)
        )
        size = round_up(max(1.1 * nodes_needed(axis, squarings), least), 64)
        return self._matrix(axis, size, squarings) if size <= MOST_WORKING_NODES else None

    def reference(self, grid: Grid, theta: Floats, extra: int = 0) -> Grid:
        """Four or more times the sub-steps if affordable, on more nodes over a wider range.

        A table too wide for any matrix gets a finer table, which checks interpolation alone.
        """
        axis = self._fitted_axis(theta, 9)
        least = grid.squarings + 1 if isinstance(grid, Matrix) else 2
        fewest_nodes = 1.5 * len(grid.nodes) if isinstance(grid, Matrix) else 0
        for squarings in range(((least + 1) | 1) + 2 * extra, least - 1, -1):
            size = round_up(max(1.1 * nodes_needed(axis, squarings), fewest_nodes), 256)
            if size <= MOST_REFERENCE_NODES:
                return self._matrix(axis, size, squarings)
        if isinstance(grid, Matrix):
            return self._matrix(axis, MOST_REFERENCE_NODES, least)
        return self.table(fineness=2.0)
