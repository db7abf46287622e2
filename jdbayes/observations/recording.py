"""How one coordinate was written down: the tick it was rounded to, and how often it is stale."""

from typing import NamedTuple

import numpy as np

from jdbayes.numerics import Floats

KNOTS = 48
MOST_SEARCHED = 200_000
FEWEST_IN_BIN = 400


class Recording(NamedTuple):
    """At increasing `states`: the tick, which is 0 for exact values; the share of observations
    that only repeat the one before; and that share among the changes of zero."""

    states: Floats
    tick: Floats
    stale: Floats
    suspicion: Floats

    def at(self, name: str, x: Floats) -> Floats:
        return np.interp(x, self.states, getattr(self, name))


def _tick(values: Floats, knots: Floats) -> Floats:
    """From the values that a series comes back to, which needs no lattice in any known unit."""
    sites, visits = np.unique(values, return_counts=True)
    gaps, revisited = np.diff(sites), np.flatnonzero(visits > 1)
    precision = np.spacing(np.abs(sites).max())
    if len(gaps) > 1 and 1e3 * precision < gaps.min() > 1e-5 * gaps.sum():
        ticks = gaps / gaps.min()
        if np.abs(ticks - np.round(ticks)).max() < 0.05:
            return np.full(len(knots), gaps.sum() / np.round(ticks).sum())
    if len(revisited) < 5:
        return np.zeros(len(knots))
    ends = revisited[
        np.linspace(0, len(revisited) - 1, min(KNOTS, len(revisited) // 2)).astype(int)
    ]

    def within(values: np.ndarray) -> Floats:
        """Sums from each end to the next, to which the ends give half."""
        return np.diff((np.cumsum(values) - values / 2)[ends])

    # Two visits coincide with probability tick * density. Where all sites are hit, gaps are exact.
    count, width = within(visits), np.diff(sites[ends])
    coincide = within(visits * (visits - 1)) / (count * (count - 1))
    tick = width * np.minimum(coincide, 1 / np.diff(ends))
    middles = (sites[ends[1:]] + sites[ends[:-1]]) / 2
    return np.exp(np.interp(knots, middles, np.log(tick)))


def _stale(x: Floats, y: Floats, tick: Floats, knots: Floats) -> tuple[Floats, Floats]:
    """The changes of zero beyond those that the changes of one and of two ticks imply."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ticks = np.where(y == x, 0, np.maximum(np.round(np.abs(y - x) / tick), 1))
    bins = np.array_split(np.argsort(x, kind="stable"), np.clip(len(x) // FEWEST_IN_BIN, 1, 12))
    none, one, two = (np.array([(ticks[at] == k).sum() for at in bins]) for k in range(3))
    size = np.array([len(at) for at in bins])
    # The most that a log-concave law allows. Where most moves are of one tick, that says nothing.
    expected = np.where(
        2 * one > size - none, none, one / 2 * np.maximum((one + 20) / (two + 20), 1)
    )
    excess = np.maximum(none - expected, 0)
    excess *= (none - expected).sum() > 4 * np.sqrt(3.5 * expected[expected != none].sum())
    middles = [np.median(x[at]) for at in bins]
    # Every state gets some of the pooled share, so that no repeat in new data is impossible.
    stale = (excess + 20 * excess.sum() / len(x)) / (size + 20)
    suspicion = np.where(tick.any() or not excess.any(), excess / np.maximum(none, 1), 1.0)
    return np.interp(knots, middles, stale), np.interp(knots, middles, suspicion)


def detect(x: Floats, y: Floats, tick: Floats | None = None) -> Recording:
    """From transitions of one coordinate. `tick`, if it is known, is that at each x."""
    some = slice(None, None, -(-len(x) // MOST_SEARCHED))
    x, y, order = x[some], y[some], np.argsort(x[some])
    knots = np.quantile(x, (np.arange(KNOTS) + 0.5) / KNOTS)
    if tick is not None:
        ticks = np.interp(knots, x[order], tick[some][order])
    else:
        ticks = _tick(np.append(y[y != x], x[0]), knots)
    return Recording(knots, ticks, *_stale(x, y, np.interp(x, knots, ticks), knots))
