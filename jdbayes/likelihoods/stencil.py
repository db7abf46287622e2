"""Lagrange interpolation of tables at scattered positions and times, and its transpose."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from jdbayes.numerics import Floats, Integers

POINTS = 6
TIME_POINTS = 4
BLOCK = 16_384


def _weights(position: Floats, size: int) -> tuple[Integers, Floats]:
    first = np.clip(np.floor(position).astype(np.int64) - POINTS // 2 + 1, 0, size - POINTS)
    offsets = np.arange(POINTS)
    centred = position - first - offsets.mean()
    basis = np.linalg.inv(np.vander(offsets - offsets.mean()))
    return first[:, None] + offsets, np.einsum("np,pq->nq", np.vander(centred, POINTS), basis)


def time_shares(steps: Floats, times: Floats) -> csc_array:
    """Weights (point, time) that interpolate in log time. A step that is one of the increasing
    `times` has a single weight."""
    nearest = np.minimum(np.searchsorted(times, steps * (1 - 1e-9)), len(times) - 1)
    exact = np.abs(times[nearest] / steps - 1) < 1e-9
    count, hits, rest = min(TIME_POINTS, len(times)), np.flatnonzero(exact), np.flatnonzero(~exact)
    layer = np.clip(nearest[rest] - count // 2, 0, len(times) - count)[:, None] + np.arange(count)
    at, wanted, weight = np.log(times)[layer], np.log(steps[rest]), np.ones(layer.shape)
    for own, other in np.argwhere(~np.eye(count, dtype=bool)):
        weight[:, own] *= (wanted - at[:, other]) / (at[:, own] - at[:, other])
    places = np.append(hits, np.repeat(rest, count)), np.append(nearest[hits], layer)
    return csc_array((np.append(np.ones(len(hits)), weight), places), (len(steps), len(times)))


class Stencil(NamedTuple):
    """Points in a stack of tables of the given shape: their fractional row and column numbers, and
    their `time_shares` of each table."""

    rows: Floats
    columns: Floats
    shape: tuple[int, int]
    shares: csc_array

    def _blocks(self) -> Iterator[tuple[int, Integers, Integers, Floats]]:
        shares = self.shares
        for layer in range(shares.shape[1]):
            end = shares.indptr[layer + 1]
            for start in range(shares.indptr[layer], end, BLOCK):
                own = slice(start, min(start + BLOCK, end))
                points = shares.indices[own]
                row, row_weight = _weights(self.rows[points], self.shape[0])
                column, column_weight = _weights(self.columns[points], self.shape[1])
                cell = row[:, :, None] * self.shape[1] + column[:, None, :]
                row_weight *= shares.data[own, None]
                yield layer, points, cell, row_weight[:, :, None] * column_weight[:, None, :]

    def summed_weights(self) -> Floats:
        """W such that sum(W * stack) is the sum of the stack's values at the points."""
        total = np.zeros((self.shares.shape[1], self.shape[0] * self.shape[1]))
        for layer, _, cell, weight in self._blocks():
            total[layer] += np.bincount(cell.ravel(), weight.ravel(), total.shape[1])
        return total.reshape(-1, *self.shape)

    def interpolate(self, stacks: Floats) -> Floats:
        """Values (stack, point) of stacks (stack, time, row, column)."""
        by_layer = np.ascontiguousarray(np.moveaxis(stacks.reshape(*stacks.shape[:2], -1), 0, -1))
        values = np.zeros((len(self.rows), len(stacks)))
        for layer, points, cell, weight in self._blocks():
            entries = weight.ravel(), cell.ravel(), np.arange(len(cell) + 1) * POINTS**2
            values[points] += csr_array(entries, (len(cell), by_layer.shape[1])) @ by_layer[layer]
        return values.T
