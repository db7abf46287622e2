"""The Lamperti transform, for series and for processes."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jdbayes.lamperti import UnitNoise, spread_over
from jdbayes.numerics import Floats
from jdbayes.process import Process
from jdbayes.theory.long_run import check_process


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
        self._map.check(spread_over(states))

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
        y = self._apply(self._map.inverse, x)
        if not np.allclose(self._apply(self._map.forward, y), np.asarray(x), 1e-4, 1e-6, True):
            raise ValueError("Some of x are beyond the image of the transform, or too far out.")
        return y

    @jax.enable_x64(True)
    def _mapped(
        self, process: Process, coefficients: Callable, own: Process, origin: Any
    ) -> Process:
        check_process("process", process)
        near: Any = origin + np.outer([0, 0.01], np.ones(self._shape.coordinates()))
        if not np.allclose(jax.vmap(process.sigma_at)(near), jax.vmap(own.sigma_at)(near)):
            raise ValueError("to_unit takes a process with this sigma, and from_unit one with 1.")
        if process.known_jumps:
            raise ValueError("Known small jumps do not keep their form under this transform.")
        return Process(**coefficients(process), dimension=self._shape.coordinates())

    def to_unit(self, process: Process) -> Process:
        """The image of a process that has this sigma. Its jumps come to depend on the state."""
        return self._mapped(process, self._map.to_unit, self._shape, np.asarray(self._map.origin))

    def from_unit(self, process: Process) -> Process:
        """The process whose image is this one, which has unit diffusion."""
        return self._mapped(process, self._map.from_unit, Process(), 0.0)
