"""The change of coordinates that turns a known sigma into the identity."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import expit

from jdbayes.dynamics import Dynamics, of_vectors, value_at
from jdbayes.numerics import Leaf

# The tanh-sinh rule on (0, 1). It crowds both ends, where sigma may all but vanish.
_TICKS = np.linspace(-3, 3, 61)
SHARES = expit(np.pi * np.sinh(_TICKS))
WEIGHTS = np.cosh(_TICKS) * SHARES * (1 - SHARES)
JUMP_STEPS, INVERSE_STEPS = 12, 200
TOLERANCE, CHECKED_STATES = 1e-6, 200


def spread_over(states: Leaf) -> Leaf:
    """Some of them, with the extremes of each coordinate."""
    some = states[:: -(-len(states) // CHECKED_STATES)]
    return np.vstack([some, states[states.argmin(0)], states[states.argmax(0)]])


@dataclass(frozen=True, eq=False)
class UnitNoise:
    """x = q(y), with Jacobian inv(sigma(y)) and q(origin) = 0. States have shape (d,)."""

    sigma: Any
    origin: Any

    def _sigma(self, y: Array) -> Array:
        return Dynamics(sigma=self.sigma).sigma_at(y)

    def _whitened(self, y: Array, move: Array) -> Array:
        sigma = self._sigma(y)
        return move / sigma[0, 0] if len(y) == 1 else jnp.linalg.solve(sigma, move)

    def distance(self, y: Array, move: Array) -> Array:
        """q(y + move) - q(y), along the straight line."""
        slopes = jax.vmap(lambda t: self._whitened(y + t * move, move))(SHARES)
        return WEIGHTS / WEIGHTS.sum() @ slopes

    def move(self, y: Array, distance: Array, steps: int = JUMP_STEPS) -> Array:
        """The inverse of `distance`, by Runge-Kutta steps. It stops where sigma is not defined."""

        def velocity(moved: Array) -> Array:
            return jnp.nan_to_num(self._sigma(y + moved)) @ distance / steps

        def advance(moved: Array, _: None) -> tuple[Array, None]:
            first = velocity(moved)
            second = velocity(moved + first / 2)
            third = velocity(moved + second / 2)
            return moved + (first + 2 * second + 2 * third + velocity(moved + third)) / 6, None

        return jax.lax.scan(advance, jnp.zeros(len(distance)), length=steps)[0]

    def forward(self, y: Array) -> Array:
        origin = jnp.broadcast_to(jnp.asarray(self.origin, float), y.shape)
        return self.distance(origin, y - origin)

    def inverse(self, x: Array) -> Array:
        origin = jnp.broadcast_to(jnp.asarray(self.origin, float), x.shape)
        return origin + self.move(origin, x, INVERSE_STEPS)

    def _ito_drift(self, y: Array) -> Array:
        """The drift in y of a Brownian motion in x."""
        return jnp.einsum("ijk,kj->i", jax.jacfwd(self._sigma)(y), self._sigma(y)) / 2

    def check(self, states: Leaf) -> None:
        """Raise unless sigma is invertible at these states, and its inverse is a Jacobian."""

        def inverse(y: Leaf) -> Leaf:
            return jnp.linalg.inv(self._sigma(y))

        origin = np.broadcast_to(self.origin, states.shape[1:])
        if not np.isfinite(inverse(origin)).all():
            raise ValueError(
                f"sigma is not invertible at {origin}. Pass origin=, a state where it is."
            )
        slope = np.asarray(jax.vmap(jax.jacfwd(inverse))(states))
        curl = np.abs(slope - slope.mT).max((1, 2, 3))
        signs = np.linalg.det(np.nan_to_num(jax.vmap(inverse)(states))) * np.linalg.det(
            inverse(origin)
        )
        if not (regular := np.isfinite(curl) & (signs > 0)).all():
            raise ValueError(f"sigma is not invertible on the way to {states[regular.argmin()]}.")
        if (failed := curl > TOLERANCE * np.abs(slope).max((1, 2, 3))).any():
            raise ValueError(
                f"No change of coordinates makes this sigma the identity: at "
                f"{states[failed.argmax()]} the rows of its inverse are not gradients."
            )

    def _jump(self, process: Dynamics, state: Callable, size: Callable) -> dict[str, Any]:
        """The jump fields of a process whose states and jumps map to these."""
        if not process.has_jumps:
            return {}
        return {
            "rate": of_vectors(lambda at: process.rate_at(state(at))),
            "sizes": of_vectors(lambda at: value_at(process.sizes, state(at))),
            "jump": of_vectors(size),
        }

    def to_unit(self, process: Dynamics) -> dict[str, Any]:
        """The coefficients in x of a process in y that has this sigma."""

        def drift(x: Array) -> Array:
            y = self.inverse(x)
            return self._whitened(y, process.drift_at(y) - self._ito_drift(y))

        def jump(x: Array, mark: Array) -> Array:
            return self.distance(y := self.inverse(x), process.jump_at(y, mark))

        return {"drift": of_vectors(drift)} | self._jump(process, self.inverse, jump)

    def from_unit(self, process: Dynamics) -> dict[str, Any]:
        """The coefficients in y of a process in x that has unit diffusion."""

        def drift(y: Array) -> Array:
            return self._sigma(y) @ process.drift_at(self.forward(y)) + self._ito_drift(y)

        def jump(y: Array, mark: Array) -> Array:
            return self.move(y, process.jump_at(self.forward(y), mark))

        return {"drift": of_vectors(drift), "sigma": self.sigma} | self._jump(
            process, self.forward, jump
        )
