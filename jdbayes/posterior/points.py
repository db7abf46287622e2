"""Where a fit's quantities are reported: states and sizes that the data pick out."""

from typing import NamedTuple

import numpy as np

from jdbayes.numerics import Floats, Leaf, pad_to
from jdbayes.observations import Transitions
from jdbayes.priors import AnyFrame
from jdbayes.priors.frame import Frame
from jdbayes.priors.lag_frame import LagFrame
from jdbayes.priors.vector_frame import VectorFrame

OCCUPIED_CELLS = 64
VECTOR_CELLS = 256
EDGES = np.array([1, 1.5, 2])
RANKS = (0.2, 0.5, 0.8)


class Points(NamedTuple):
    """The states (point, d) where curves are reported, the sizes above which jump rates are, and
    the observed states condensed to `cells` with `occupancy` weights, to average over.

    In several dimensions a size is the norm of metric @ jump, which is 1 at the hole's edge. In
    discrete time a state holds lags, and `sizes` are values (state, rank) that came next.
    """

    states: Leaf
    sizes: Leaf
    metric: Leaf
    cells: Leaf
    occupancy: Leaf


def _rounded(states: Floats, step: float) -> Floats:
    return np.round(states, 2 - int(np.floor(np.log10(step))))


def _scalar_points(x: Floats, frame: Frame) -> Points:
    levels = np.linspace(0, 1, OCCUPIED_CELLS // 2 + 1)
    states = np.unique(_rounded(np.quantile(x, np.linspace(0.02, 0.98, 9)), frame.step))
    cell = np.searchsorted(
        np.union1d(np.quantile(x, levels), x.min() + np.ptp(x) * levels)[1:-1], x
    )
    count = np.bincount(cell)
    means, used = np.bincount(cell, x)[count > 0] / count[count > 0], count[count > 0]
    cells = pad_to(means[:, None], OCCUPIED_CELLS), pad_to(used / len(x), OCCUPIED_CELLS, 0.0)
    return Points(states[:, None], frame.edge * EDGES, None, *cells)


def _vector_points(x: Floats, frame: VectorFrame) -> Points:
    """The median state, then the mean of each coordinate's lowest tenth and of its highest."""
    tenth, groups = len(x) // 10, [x]
    ends = [x[order[part]] for order in x.argsort(0).T for part in (np.s_[:tenth], np.s_[-tenth:])]
    states = np.array([np.median(x, 0), *(group.mean(0) for group in ends)])
    states = np.column_stack(list(map(_rounded, states.T, frame.edge / 2)))
    while 2 * len(groups) <= min(VECTOR_CELLS, len(x)):
        ordered = (g[g[:, np.argmax(g.std(0) / frame.spread)].argsort()] for g in groups)
        groups = [half for group in ordered for half in np.array_split(group, 2)]
    cells = pad_to(np.array([group.mean(0) for group in groups]), VECTOR_CELLS)
    occupancy = pad_to(np.array([len(group) / len(x) for group in groups]), VECTOR_CELLS, 0.0)
    return Points(states, EDGES, frame.inverse_hole, cells, occupancy)


def _lagged_points(data: Transitions, frame: LagFrame) -> Points:
    order, every = np.argsort(data.x, kind="stable"), data.states
    states = every[order[(np.linspace(0.05, 0.95, 5) * len(data)).astype(int)]]
    states = np.unique(_rounded(states, frame.noise), axis=0)
    near = [np.argsort(((every - x) ** 2).sum(1))[: max(len(data) // 30, 9)] for x in states]
    ends = np.quantile(data.y[np.array(near)], RANKS, axis=1, method="nearest").T
    cells = every[np.random.default_rng(0).integers(len(data), size=OCCUPIED_CELLS)]
    return Points(states, ends, None, cells, np.full(len(cells), 1 / len(cells)))


def report_points(transitions: Transitions, frame: AnyFrame | LagFrame) -> Points:
    if isinstance(frame, LagFrame):
        return _lagged_points(transitions, frame)
    if isinstance(frame, VectorFrame):
        return _vector_points(transitions.x, frame)
    return _scalar_points(transitions.x, frame)
