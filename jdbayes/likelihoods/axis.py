"""Grid nodes spaced in proportion to the local diffusive step."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline

from jdbayes.numerics import Floats

type StepSize = Callable[[Floats], Floats]


class Axis:
    """The interval [low, high], measured in steps of size `step(x)`."""

    def __init__(self, low: float, high: float, step: StepSize) -> None:
        self.low, self.high, states = low, high, np.linspace(low, high, 257)
        for _ in range(2):  # the second pass has its states where the steps are small
            distance = CubicSpline(states, -np.log(step(states)))
            dense = np.interp(np.linspace(0, 256, 2049), np.arange(257), states)
            self._steps = CubicSpline(dense, np.exp(distance(dense))).antiderivative()
            self._state = CubicSpline(self._steps(dense), dense)
            self.length = float(self._steps(high))
            states = self._state(np.linspace(0, self.length, 257))

    def nodes(self, count: int) -> tuple[Floats, Floats]:
        """Evenly spread nodes, and the width of the cell around each."""
        at, spacing = np.linspace(0, self.length, count, retstep=True)
        return self._state(at), self._state(at, 1) * spacing

    def position(self, states: Floats, count: int) -> Floats:
        """Fractional node numbers of the states."""
        return self._steps(states) * (count - 1) / self.length
