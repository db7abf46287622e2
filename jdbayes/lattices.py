"""Integer arrays within [-top, top] whose neighbours differ by at most 1: counts and draws."""

import itertools
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from jdbayes.numerics import Floats, Integers

STEPS = np.array([-1, 0, 1])


def _pick(log_weights: Floats, uniform: Floats | float) -> Integers:
    """By inverse CDF along the first axis, which keeps the order of coupled draws."""
    total = np.exp(log_weights - log_weights.max(0)).cumsum(0)
    return (total[:-1] < uniform * total[-1]).sum(0)


class Line(NamedTuple):
    """Arrays along one axis, weighted cell by cell. The weights are logs (cell, step, value), and
    include the total weight of all that can follow."""

    onward: Floats

    @classmethod
    def weighted(cls, factors: Floats) -> "Line":
        """The transfer recursion, for log factors (cell, step to its end, value at its start)."""
        onward, after = (
            np.array(factors),
            np.pad(np.zeros(factors.shape[2]), 1, constant_values=-np.inf),
        )
        windows = np.lib.stride_tricks.sliding_window_view(after, factors.shape[2])
        for cell in onward[::-1]:
            cell += windows
            after[1:-1] = np.logaddexp.reduce(cell)
        return cls(onward)

    @classmethod
    def uniform(cls, nodes: int, top: int) -> "Line":
        return cls.weighted(np.zeros((nodes - 1, 3, 2 * top + 1)))

    @classmethod
    def of(cls, weights: "Quadratic", top: int) -> "Line":
        start = np.arange(-top, top + 1.0)
        own = weights.pull[:, None] * start - weights.curvature.diagonal()[:, None] * start**2 / 2
        cross = weights.curvature.diagonal(1)[:, None, None] * start * (start + STEPS[:, None])
        factors = own[:-1, None] - cross
        factors[-1] += np.lib.stride_tricks.sliding_window_view(np.pad(own[-1], 1), len(start))
        return cls.weighted(factors)

    @property
    def log_total(self) -> float:
        return float(special.logsumexp(self.onward[0]))

    def draw(self, rng: np.random.Generator) -> Integers:
        chances = rng.random(len(self.onward) + 1)
        values = [_pick(np.logaddexp.reduce(self.onward[0]), chances[-1])]
        for cell, chance in zip(self.onward, chances, strict=False):
            values.append(values[-1] + STEPS[_pick(cell[:, values[-1]], chance)])
        return np.array(values) - self.onward.shape[2] // 2


class Quadratic(NamedTuple):
    """The log weight pull @ v - v @ curvature @ v / 2 of a flattened array v. The curvature ties
    only the corners of one cell."""

    curvature: sparse.csr_array
    pull: Floats

    def at(self, values: Integers) -> float:
        flat = values.ravel()
        return float(flat @ (self.pull - self.curvature @ flat / 2))


def _colours(shape: tuple[int, ...]) -> list[tuple[slice, ...]]:
    """Sets of nodes that share no cell."""
    return list(itertools.product(*len(shape) * [(np.s_[::2], np.s_[1::2])]))


def _resample(
    values: Integers, top: int, at: tuple, chances: Floats, weights: Quadratic | None = None
) -> None:
    padded, shape = np.full(np.add(values.shape, 2), np.nan), values.shape
    padded[len(shape) * (np.s_[1:-1],)] = values
    shifts = np.vstack([1 + np.eye(len(shape), dtype=int), 1 - np.eye(len(shape), dtype=int)])
    around = [padded[tuple(map(slice, shift, shift + shape))][at] for shift in shifts]
    low, high = np.fmax(np.fmax.reduce(around) - 1, -top), np.fmin(np.fmin.reduce(around) + 1, top)
    options = np.add.outer(np.arange(3), low)
    logs = np.where(options <= high, 0.0, -np.inf)
    if weights is not None:
        own = weights.curvature.diagonal().reshape(shape)[at]
        field = (weights.pull - weights.curvature @ values.ravel()).reshape(shape)[at]
        logs += options * (field + own * (values[at] - options / 2))
    values[at] = low + _pick(logs, chances[at])


def gibbs(
    values: Integers, top: int, sweeps: int, rng: np.random.Generator, weights: Quadratic | None
) -> Integers:
    """Sweeps in a random order, which makes them reversible."""
    values, colours = values.copy(), _colours(values.shape)
    for _ in range(sweeps):
        chances = rng.random(values.shape)
        for colour in rng.permutation(len(colours)):
            _resample(values, top, colours[colour], chances, weights)
    return values


def nudged(values: Integers, top: int, rng: np.random.Generator) -> Integers:
    """A move that is reversible under the uniform law, of a random share of the nodes."""
    moved, colours = values.copy(), _colours(values.shape)
    _resample(moved, top, colours[rng.integers(len(colours))], rng.random(values.shape))
    return np.where(rng.random(values.shape) < 10 ** -rng.random(), moved, values)


def uniform_draw(shape: tuple[int, ...], top: int, rng: np.random.Generator) -> Integers:
    """Exactly uniform: by the recursion along one axis, and otherwise by coupling from the past."""
    if len(shape) == 1:
        return Line.uniform(shape[0], top).draw(rng)
    seeds: list[int] = []
    while True:
        seeds.append(int(rng.integers(2**63)))
        ends = np.full(shape, -top), np.full(shape, top)
        for age, seed in reversed(list(enumerate(seeds))):
            low, high = (gibbs(e, top, 4 << age, np.random.default_rng(seed), None) for e in ends)
            ends = low, high
        if (low == high).all():
            return low


@cache
def log_count(nodes: int, top: int) -> float:
    """Of the arrays with one axis."""
    return Line.uniform(nodes, top).log_total
