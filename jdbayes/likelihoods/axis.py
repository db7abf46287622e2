"""Grid nodes spaced in proportion to the local diffusive step."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import exprel

from jdbayes.numerics import Floats

type StepSize = Callable[[Floats], Floats]

PROBES = 257


class Axis:
    """The interval [low, high], measured in steps of size `step(x)`."""

    def __init__(self, low: float, high: float, step: StepSize) -> None:
        self.low, self.high = low, high
        states, distance = np.linspace(low, high, PROBES), np.arange(PROBES, dtype=float)
        for _ in range(5):  # each pass moves the probes to where the steps are small
            states = np.interp(np.linspace(0, distance[-1], PROBES), distance, states)
            size = step(states)
            # The logarithmic mean, which is exact where the step is linear in the state.
            mean = size[:-1] * exprel(np.diff(np.log(size)))
            distance = np.append(0, np.cumsum(np.diff(states) / mean))
        self.length = float(distance[-1])
        self._steps, self._state = CubicSpline(states, distance), CubicSpline(distance, states)

    def nodes(self, count: int) -> tuple[Floats, Floats]:
        """Evenly spread nodes, and the width of the cell around each."""
        at, spacing = np.linspace(0, self.length, count, retstep=True)
        return self._state(at), self._state(at, 1) * spacing

    def position(self, states: Floats, count: int) -> Floats:
        """Fractional node numbers of the states."""
        return self._steps(states) * (count - 1) / self.length
