"""Six-point Lagrange interpolation of a table at scattered positions, and its transpose."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from jdbayes.numerics import Floats, Integers

POINTS = 6
BLOCK = 16_384


def _weights(position: Floats, size: int) -> tuple[Integers, Floats]:
    first = np.clip(np.floor(position).astype(np.int64) - POINTS // 2 + 1, 0, size - POINTS)
    offsets = np.arange(POINTS)
    centred = position - first - offsets.mean()
    basis = np.linalg.inv(np.vander(offsets - offsets.mean()))
    return first[:, None] + offsets, np.einsum("np,pq->nq", np.vander(centred, POINTS), basis)


class Stencil(NamedTuple):
    """Fractional row and column numbers of points in a table of the given shape."""

    rows: Floats
    columns: Floats
    shape: tuple[int, int]

    def _blocks(self) -> Iterator[tuple[Integers, Floats]]:
        for start in range(0, len(self.rows), BLOCK):
            row, row_weight = _weights(self.rows[start : start + BLOCK], self.shape[0])
            column, column_weight = _weights(self.columns[start : start + BLOCK], self.shape[1])
            cell = row[:, :, None] * self.shape[1] + column[:, None, :]
            yield cell, row_weight[:, :, None] * column_weight[:, None, :]

    def summed_weights(self) -> Floats:
        """W such that sum(W * table) is the sum of the table's values at the points."""
        total = np.zeros(self.shape[0] * self.shape[1])
        for cell, weight in self._blocks():
            total += np.bincount(cell.ravel(), weight.ravel(), len(total))
        return total.reshape(self.shape)

    def interpolate(self, tables: Floats) -> Floats:
        """Values (table, point) of tables (table, row, column)."""
        columns, values = np.ascontiguousarray(tables.reshape(len(tables), -1).T), []
        for cell, weight in self._blocks():
            entries = weight.ravel(), cell.ravel(), np.arange(len(cell) + 1) * POINTS**2
            values.append(csr_array(entries, shape=(len(cell), len(columns))) @ columns)
        return np.concatenate(values).T
