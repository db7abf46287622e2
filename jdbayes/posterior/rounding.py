"""What rounding does to a step, as smooth curves that are added to any process.

Two rounding errors add tick^2 / 6 to a step's variance. And a rounded state more likely came from
the side where states are commoner, which looks like a drift toward that side.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jdbayes.dynamics import Dynamics, Rounded
from jdbayes.numerics import Floats, Leaf
from jdbayes.observations import Transitions
from jdbayes.priors import AnyFrame
from jdbayes.priors.frame import Frame, smoothed
from jdbayes.priors.spline import spline
from jdbayes.priors.wavelets import Curve

CONTROLS = 16
# A tick under this share of the local step moves sigma by less than 1e-4 of itself.
NEGLIGIBLE_TICK = 0.03


class ScalarRounding(NamedTuple):
    """Spline control values of the log of the added variance, and of the apparent move."""

    log_variance: Leaf
    lean: Leaf

    def curves(self, frame: AnyFrame) -> tuple[Curve, Curve]:
        return (
            lambda x: jnp.exp(spline(self.log_variance, frame.position(x))),
            lambda x: spline(self.lean, frame.position(x)),
        )


class VectorRounding(NamedTuple):
    """Each coordinate's added variance, and the apparent move as a linear map of the state."""

    variance: Leaf
    lean: Leaf

    def curves(self, frame: AnyFrame) -> tuple[Curve, Curve]:
        return lambda x: self.variance, lambda x: self.lean @ (x - frame.centre)


type Rounding = ScalarRounding | VectorRounding


def _lean(x: Floats, tick: Floats, frame: Frame) -> Floats:
    """The regression of minus the rounding error on the state, by Stein's identity."""
    x = x + tick * np.random.default_rng(0).uniform(-0.5, 0.5, len(x))

    def basis(states: Floats) -> Floats:
        return np.array([spline(unit, frame.position(states)) for unit in np.eye(CONTROLS)])

    values, moment = basis(x), (basis(x - tick / 2) - basis(x + tick / 2)) @ tick / 12
    bends = np.diff(np.eye(CONTROLS), axis=0)
    return np.linalg.solve(values @ values.T + 2 * bends.T @ bends, moment)


def measure_rounding(data: Transitions, frame: AnyFrame) -> Rounding | None:
    x = data.vectors[0][:: -(-len(data) // 100_000)]
    tick = data.recorded("tick", x)
    if isinstance(frame, Frame):
        x, tick = x[:, 0], tick[:, 0]
        if np.quantile(tick / frame.step_at(x), 0.99) < NEGLIGIBLE_TICK:
            return None
        knots = data.recordings[0]
        variance = smoothed(frame.position(knots.states), np.log(knots.tick**2 / 6), CONTROLS)
        return ScalarRounding(variance, _lean(x, tick, frame))
    variance = (tick**2).mean(0) / 6
    if (6 * variance < NEGLIGIBLE_TICK**2 * (frame.pilot**2).sum(1)).all():
        return None
    return VectorRounding(variance, -variance[:, None] / 2 * np.linalg.inv(np.cov(x.T)))


def as_rounded(process: Dynamics, rounding: Rounding | None, frame: AnyFrame) -> Dynamics:
    return process if rounding is None else Rounded.of(process, *rounding.curves(frame), frame.dt)
