"""The scales that priors are stated in, so that a change of units changes nothing else."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.arguments import check_scalar_scales
from jdbayes.numerics import Floats, Leaf
from jdbayes.observations import Transitions
from jdbayes.priors.spline import control_positions, spline

PILOT_CONTROLS = 12
TYPICAL_STATES = 64
EDGE_IN_STEPS = 2.0
EDGE_IN_TICKS = 1.75
MAD_TO_SD = 1.4826
SEVERALFOLD = 4.0
# Candidate widths, and distances of an anchor beyond the data, as shares of their range.
BEYOND = np.geomspace(1e-3, 1, 28)
# The share of the states that may lie past an anchor, as a few negative prices do.
STRAGGLERS = 0.005


@dataclass(frozen=True)
class Domain:
    """Most states are within `spread` of `centre`. Curves live on [low, high], warped so that they
    are finest within `width` of `anchor`."""

    centre: Leaf
    spread: Leaf
    anchor: Leaf
    width: Leaf
    low: Leaf
    high: Leaf

    def position(self, x: Array | Floats) -> Array:
        """The state on the curves' own scale, 0 at `low` and 1 at `high`, and constant beyond."""
        xp = np if isinstance(x, np.ndarray) and not isinstance(self.low, Array) else jnp
        low, high, at = (
            xp.arcsinh((state - self.anchor) / self.width)
            for state in (self.low, self.high, xp.clip(x, self.low, self.high))
        )
        return (at - low) / (high - low)

    def levels_above(self, length: Leaf, states: Leaf) -> Floats:
        """The most wavelet levels, as a real number, whose last has a wavelength of over twice
        `length` near these states. That is 8 / 3 of the domain over 2^levels."""
        low, high = (np.arcsinh((x - self.anchor) / self.width) for x in (self.low, self.high))
        lengths = (high - low) * np.hypot(states - self.anchor, self.width) / length
        return np.maximum(np.log2(1.2 * lengths), 2)

    def warped(self, position: Array | Floats) -> Array:
        """asinh((x - anchor) / width) at the given positions."""
        low, high = (jnp.arcsinh((x - self.anchor) / self.width) for x in (self.low, self.high))
        return low + position * (high - low)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Frame(Domain):
    """Fixed, rough measures of a scalar series.

    `step` is the pilot step, a robust sd of the change over `dt`, and `edge` the jump measure's
    hole at a state with that pilot. `log_pilot` and `log_edge` hold the control values of their
    dependence on the state. `grows` is 1 if the noise grows with the distance from the anchor, and
    otherwise 0. `reach` is the largest jump expected. `change` is the RMS move, unless a few huge
    ones dominate that. `typical` are quantiles of the state, and `seen` its least and greatest.
    """

    dt: float
    step: float
    log_pilot: Floats
    edge: float
    log_edge: Floats
    grows: float
    reach: float
    change: float
    typical: Floats
    seen: Floats
    levels: int = jax.tree.static()
    rungs: int = jax.tree.static()

    def step_at(self, x: Floats) -> Floats:
        return self.step * np.exp(spline(self.log_pilot, self.position(x)))

    def edge_at(self, x: Array) -> Array:
        return self.edge * jnp.exp(spline(self.log_edge, self.position(x)))

    def growth(self, warped: Array) -> Array:
        """The distance from the anchor, softened within its width, over that of the centre."""
        return jnp.cosh(warped) / jnp.hypot(1, (self.centre - self.anchor) / self.width)


def smoothed(positions: Leaf, values: Floats, count: int = PILOT_CONTROLS) -> Floats:
    """Spline control values that follow some values at scattered positions."""
    squares = (control_positions(count)[:, None] - positions) ** 2
    closeness = np.exp(-0.5 * (squares - squares.min(1, keepdims=True)) * count**2)
    return closeness @ values / closeness.sum(1)


def robust_sd(values: Floats) -> float:
    return MAD_TO_SD * float(np.median(np.abs(values - np.median(values))))


def dithered_changes(transitions: Transitions) -> Floats:
    """With ties broken within a tick, or they would make every robust scale too small."""
    tick = transitions.recorded("tick", transitions.vectors[0])
    noise = tick * np.random.default_rng(0).uniform(-0.5, 0.5, tick.shape)
    return transitions.changes + noise.reshape(transitions.x.shape)


def _bins(x: Floats) -> list[np.ndarray]:
    return np.array_split(np.argsort(x, kind="stable"), np.clip(len(x) // 60, 2, 24))


def _pilot(x: Floats, change: Floats) -> tuple[Floats, Floats, Floats]:
    """Residuals about a rough trend, and their robust sd in bins of the state."""
    bins = _bins(x)
    states = np.array([np.median(x[members]) for members in bins])
    trend = np.array([np.median(change[members]) for members in bins])
    slope = np.polyfit(states - states.mean(), trend, 1)[0] if np.ptp(states) > 0 else 0.0
    residual = change - slope * x - np.interp(x, states, trend - slope * states)
    return residual, states, np.array([robust_sd(residual[members]) for members in bins])


def _growing_noise(states: Floats, log_sd: Floats, x: Floats) -> tuple[float, float] | None:
    """An anchor at or beyond an end of the bulk of `x`, and a width, such that the noise goes as
    hypot(x - anchor, width); if that makes it vary severalfold, and explains most of it."""
    if len(states) < 4 or not np.ptp(states):
        return None
    span, ends = np.ptp(states), np.quantile(x, [STRAGGLERS, 1 - STRAGGLERS])
    anchors = np.append(ends[0] - span * BEYOND, ends[1] + span * BEYOND)
    anchor, width = (grid.ravel() for grid in np.meshgrid(anchors, span * BEYOND))
    # The noise is not taken to go on falling where it was not measured.
    width = np.maximum(width, np.abs(states - anchor[:, None]).min(1))
    curves = np.log(np.hypot(states - anchor[:, None], width[:, None]))
    misfit = (curves - log_sd).var(1)
    best = misfit.argmin()
    if np.ptp(curves[best]) < np.log(SEVERALFOLD) or misfit[best] > log_sd.var() / 4:
        return None
    return float(anchor[best]), float(width[best])


def finest_level(place: Domain, transitions: Transitions) -> int:
    """The most wavelet levels that cannot tell neighbouring ticks apart.

    A finer drift could dig a well at each tick, and the likelihood would have no bound.
    """
    recording = transitions.recordings[0]
    if not recording.tick.any():
        return sys.maxsize
    return int(np.quantile(place.levels_above(recording.tick, recording.states), 0.1))


def measure(
    transitions: Transitions,
    scale: Any = None,
    domain: Any = None,
    edge: float | None = None,
    levels: int | None = None,
    may_grow: bool = True,
) -> Frame:
    """The frame of a series. With both `scale` and `domain` it does not depend on the data."""
    check_scalar_scales(scale, domain)
    x, y = transitions.x, transitions.y
    some = transitions.take(slice(None, None, math.ceil(len(x) / 100_000)))
    residual, states, local_sd = _pilot(some.x, dithered_changes(some))
    step = scale or robust_sd(residual) or float(np.std(y - x))
    log_sd = np.log(np.maximum(local_sd / step, 1e-3))
    if domain is None:
        typical = np.quantile(some.x, (np.arange(TYPICAL_STATES) + 0.5) / TYPICAL_STATES)
    else:
        typical = np.interp(np.linspace(0.25, 0.75, TYPICAL_STATES), [0, 1], domain)
    centre, spread = float(np.median(typical)), max(1.5 * robust_sd(typical), 2 * step)
    ends = np.array([min(x.min(), y.min()), max(x.max(), y.max())])
    growing = _growing_noise(states, log_sd, some.x) if may_grow and scale is None else None
    anchor, width = growing or (centre, spread)

    def trend(states: Floats) -> Floats:
        """The pilot step that growth alone would give, over the typical one."""
        ratio = np.hypot(states - anchor, width) / np.hypot(centre - anchor, width)
        return ratio if growing else np.ones_like(states)

    if domain is None:
        margins = 4 * step * trend(ends) + (0 if growing else 0.03 * np.ptp(ends))
        domain = ends + margins * [-1, 1]
        measured = True
    else:
        measured, ends = scale is None, np.asarray(domain, float)
    if measured:
        moves = np.abs(y - x)
        reach = (moves / trend(x)).max()
        change = min(np.sqrt(np.mean(moves**2)), 3 * np.quantile(moves, 0.9) or np.inf)
    else:
        reach, change = np.ptp(domain) / 2, 2 * step
    place = Domain(centre, float(spread), anchor, float(width), *map(float, domain))
    log_pilot = np.zeros(PILOT_CONTROLS)
    warped = np.arcsinh((np.asarray(domain) - anchor) / width)
    controls = anchor + width * np.sinh(
        warped[0] + control_positions(PILOT_CONTROLS) * np.ptp(warped)
    )
    if scale is None:
        log_pilot += np.log(trend(controls))
        log_pilot += smoothed(place.position(states), log_sd - np.log(trend(states)))
    edges = EDGE_IN_STEPS * step * np.exp(np.append(0, log_pilot))
    if scale is None:
        # Where steps are long, jumps as small as a typical one could stand in for all the noise.
        lengths = [np.median(some.step[at]) / some.typical_step for at in _bins(some.x)]
        edges[1:] *= np.exp(smoothed(place.position(states), np.log(np.maximum(lengths, 1)) / 2))
        ticks = transitions.recordings[0].at("tick", np.append(centre, controls))
        edges = np.maximum(edges, EDGE_IN_TICKS * ticks)
    hole = edge or edges[0]
    return Frame(
        **vars(place),
        dt=transitions.typical_step,
        step=float(step),
        log_pilot=log_pilot,
        edge=float(hole),
        log_edge=np.log(edges[1:] / hole) * (edge is None),
        grows=float(growing is not None),
        reach=float(reach),
        change=float(change),
        typical=typical,
        seen=ends,
        levels=levels or min(5, finest_level(place, transitions)),
        rungs=4 if reach < 12 * hole else 6 if reach < 60 * hole else 8,
    )
