"""The scales that priors are stated in, so that a change of units changes nothing else."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.numerics import Floats, Leaf
from jdbayes.observations import Transitions
from jdbayes.priors.spline import control_positions, spline

PILOT_CONTROLS = 12
TYPICAL_STATES = 64
EDGE_IN_STEPS = 2.0
MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class Domain:
    """Curves live on [low, high], warped so that they are finest within `spread` of `centre`."""

    centre: Leaf
    spread: Leaf
    low: Leaf
    high: Leaf

    def position(self, x: Array | Floats) -> Array:
        """The state on the curves' own scale, 0 at `low` and 1 at `high`, and constant beyond."""
        xp = np if isinstance(x, np.ndarray) and not isinstance(self.low, Array) else jnp
        low, high, at = (
            xp.arcsinh((state - self.centre) / self.spread)
            for state in (self.low, self.high, xp.clip(x, self.low, self.high))
        )
        return (at - low) / (high - low)

    def warped(self, position: Floats) -> Array:
        """asinh((x - centre) / spread) at the given positions."""
        low, high = (jnp.arcsinh((x - self.centre) / self.spread) for x in (self.low, self.high))
        return low + position * (high - low)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Frame(Domain):
    """Fixed, rough measures of a scalar series.

    `step` is the pilot step, a robust sd of the change over `dt`; `log_pilot` holds the control
    values of its dependence on the state. `edge` is the jump measure's hole at a state whose pilot
    is `step`, and `reach` the largest jump expected. `change` is the RMS move, unless a few
    huge ones dominate that. `typical` are quantiles of the state.
    """

    dt: float
    step: float
    log_pilot: Floats
    edge: float
    edge_follows_pilot: float
    reach: float
    change: float
    typical: Floats
    levels: int = jax.tree.static()
    rungs: int = jax.tree.static()

    def step_at(self, x: Floats) -> Floats:
        return self.step * np.exp(spline(self.log_pilot, self.position(x)))

    def edge_at(self, x: Array) -> Array:
        relative = spline(self.edge_follows_pilot * self.log_pilot, self.position(x))
        return self.edge * jnp.exp(relative)


def _robust_sd(values: Floats) -> float:
    """From the median absolute deviation, unless ties from rounding would make that too small."""
    deviation = np.abs(values - np.median(values))
    moved = deviation[deviation > 1e-9 * deviation.max()]
    if 0 < len(moved) < 0.7 * len(deviation):
        return float(np.sqrt(np.mean(np.minimum(deviation, 3 * np.median(moved)) ** 2)))
    return MAD_TO_SD * float(np.median(deviation))


def _pilot(x: Floats, change: Floats) -> tuple[Floats, Floats, Floats]:
    """Residuals about a rough trend, and their robust sd in bins of the state."""
    order = np.argsort(x, kind="stable")
    bins = np.array_split(order, np.clip(len(x) // 60, 2, 24))
    states = np.array([np.median(x[members]) for members in bins])
    trend = np.array([np.median(change[members]) for members in bins])
    slope = np.polyfit(states - states.mean(), trend, 1)[0] if np.ptp(states) > 0 else 0.0
    residual = change - slope * x - np.interp(x, states, trend - slope * states)
    return residual, states, np.array([_robust_sd(residual[members]) for members in bins])


def measure(
    transitions: Transitions,
    scale: Any = None,
    domain: Any = None,
    edge: float | None = None,
    levels: int | None = None,
) -> Frame:
    """The frame of a series. With both `scale` and `domain` it does not depend on the data."""
    if np.ndim(scale) or np.ndim(domain) > 1:
        raise ValueError("For a scalar series, scale must be one number and domain (low, high).")
    x, y = transitions.x, transitions.y
    thin = slice(None, None, math.ceil(len(x) / 100_000))
    residual, states, local_sd = _pilot(x[thin], (y - x)[thin])
    step = scale or _robust_sd(residual) or float(np.std(y - x))
    if domain is None:
        lowest, highest = min(x.min(), y.min()), max(x.max(), y.max())
        margin = 4 * step + 0.03 * (highest - lowest)
        low, high = float(lowest - margin), float(highest + margin)
        typical = np.quantile(x[thin], (np.arange(TYPICAL_STATES) + 0.5) / TYPICAL_STATES)
    else:
        low, high = domain
        typical = np.linspace(0.75 * low + 0.25 * high, 0.25 * low + 0.75 * high, TYPICAL_STATES)
    if scale is not None and domain is not None:
        reach, change = (high - low) / 2, 2 * scale
    else:
        moves = np.abs(y - x)
        reach, change = moves.max(), min(np.sqrt(np.mean(moves**2)), 3 * np.quantile(moves, 0.9))
    hole = edge or EDGE_IN_STEPS * step
    frame = Frame(
        centre=float(np.median(typical)),
        spread=float(max(1.5 * _robust_sd(typical), 2 * step)),
        low=float(low),
        high=float(high),
        dt=transitions.dt,
        step=float(step),
        log_pilot=np.zeros(PILOT_CONTROLS),
        edge=float(hole),
        edge_follows_pilot=float(edge is None),
        reach=float(reach),
        change=float(change),
        typical=typical,
        levels=levels or 5,
        rungs=4 if reach < 12 * hole else 6 if reach < 60 * hole else 8,
    )
    if scale is None:
        distance = control_positions(PILOT_CONTROLS)[:, None] - frame.position(states)
        closeness = np.exp(-0.5 * (distance**2 - (distance**2).min(1, keepdims=True)) / 0.08**2)
        logs = np.log(np.maximum(local_sd, step / 100) / step)
        frame.log_pilot[:] = closeness @ logs / closeness.sum(1)
    return frame
