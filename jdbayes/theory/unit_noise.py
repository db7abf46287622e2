"""The Lamperti transform, for series and for processes."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jdbayes.lamperti import UnitNoise
from jdbayes.numerics import Floats
from jdbayes.process import Process
from jdbayes.theory.long_run import check_process

CHECKED_STATES = 200


class Lamperti:
    """Coordinates in which a known `sigma` becomes the identity, and `origin` becomes zero.

    In several dimensions they exist only if the rows of sigma's inverse are gradients. That is
    tested at the origin, and at the points that are mapped.
    """

    @jax.enable_x64(True)
    def __init__(self, sigma: Any, origin: ArrayLike = 0.0) -> None:
        self._map = UnitNoise(sigma, origin)
        self._shape = Process(sigma=sigma, dimension=np.size(origin) if np.ndim(origin) else None)
        self.check(np.broadcast_to(origin, self._shape.coordinates()))

    @jax.enable_x64(True)
    def check(self, y: ArrayLike) -> None:
        """Raise, with the state, if the condition fails at any of these."""
        states = self._shape.as_states("y", y)[0]
        self._map.check(states[:: -(-len(states) // CHECKED_STATES)])

    @jax.enable_x64(True)
    def _apply(self, function: Callable[..., Any], points: ArrayLike) -> Floats:
        seen = ~np.isnan(values := np.asarray(points, float))
        states = self._shape.as_states("points", np.where(seen, values, self._map.origin))[0]
        whole = seen.reshape(states.shape).all(1, keepdims=True)
        return np.where(whole, jax.vmap(function)(states), np.nan).reshape(values.shape)[()]

    def forward(self, y: ArrayLike) -> Floats:
        """Missing values stay missing."""
        self.check(np.where(np.isnan(values := np.asarray(y, float)), self._map.origin, values))
        return self._apply(self._map.forward, y)

    def inverse(self, x: ArrayLike) -> Floats:
        return self._apply(self._map.inverse, x)

    def _mapped(self, process: Process, coefficients: Callable[[Process], dict]) -> Process:
        check_process("process", process)
        if process.known_jumps:
            raise ValueError("Known small jumps do not keep their form under this transform.")
        return Process(**coefficients(process), dimension=self._shape.coordinates())

    def to_unit(self, process: Process) -> Process:
        """The image of a process that has this sigma. Its jumps come to depend on the state."""
        return self._mapped(process, self._map.to_unit)

    def from_unit(self, process: Process) -> Process:
        """The process whose image is this one, which has unit diffusion."""
        return self._mapped(process, self._map.from_unit)
