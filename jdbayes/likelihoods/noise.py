"""Sigma at many states, in one of two forms with the same methods.

A fixed matrix times a scalar costs little more per state than the scalar does. Any other function
of the state has its own matrix, and a tensor of slopes, at each.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics, Scaled, is_function, value_at
from jdbayes.matrices import apply, inverse_lower, outer
from jdbayes.numerics import Leaf


class ScaledNoise(NamedTuple):
    """sigma = factor * root. `slope` is the factor's gradient."""

    factor: Array
    slope: Array
    root: Leaf
    inverse_root: Leaf

    def take(self, index: Any) -> "ScaledNoise":
        return self._replace(factor=self.factor[index], slope=self.slope[index])

    def midway(self, other: "ScaledNoise") -> "ScaledNoise":
        return self._replace(factor=(self.factor + other.factor) / 2)

    def colour(self, shock: Array) -> Array:
        return self.factor[..., None] * apply(self.root, shock)

    def colour_transposed(self, gradient: Array) -> Array:
        return self.factor[..., None] * apply(self.root.T, gradient)

    def whiten(self, move: Array) -> Array:
        return (1 / self.factor)[..., None] * apply(self.inverse_root, move)

    def inverse_volume(self) -> Array:
        return jnp.abs(1 / self.factor) ** len(self.root) * self.inverse_root.diagonal().prod()

    def self_advection(self) -> Array:
        """Twice the difference between the Ito and the Stratonovich drift."""
        return self.colour(apply(self.root.T, self.slope))

    def stretch(self, shock: Array) -> Array:
        """The derivative of sigma @ shock in the state."""
        return outer(apply(self.root, shock), self.slope)

    def roots(self) -> tuple[Array, Array]:
        """sigma / factor and its inverse, with a leading axis of one or of the states."""
        return self.root[None], self.inverse_root[None]


class MatrixNoise(NamedTuple):
    """Any sigma, with its derivatives along a last axis."""

    sigma: Array
    slope: Array

    @property
    def factor(self) -> Array:
        return jnp.ones(self.sigma.shape[:-2])

    def take(self, index: Any) -> "MatrixNoise":
        return MatrixNoise(self.sigma[index], self.slope[index])

    def midway(self, other: "MatrixNoise") -> "MatrixNoise":
        return self._replace(sigma=(self.sigma + other.sigma) / 2)

    def colour(self, shock: Array) -> Array:
        return apply(self.sigma, shock)

    def colour_transposed(self, gradient: Array) -> Array:
        return apply(self.sigma.mT, gradient)

    def whiten(self, move: Array) -> Array:
        return apply(self.roots()[1], move)

    def inverse_volume(self) -> Array:
        return 1 / jnp.abs(jnp.linalg.det(self.sigma))

    def self_advection(self) -> Array:
        return (self.slope * self.sigma.mT[..., None, :, :]).sum((-1, -2))

    def stretch(self, shock: Array) -> Array:
        return apply(self.slope.mT, shock[..., None, :])

    def roots(self) -> tuple[Array, Array]:
        return self.sigma, jnp.linalg.inv(self.sigma)


def with_slopes(function: Any, states: Array) -> tuple[Array, Array]:
    """A function at states (n, d), and its derivatives along a last axis."""

    def twice(state: Array) -> tuple[Array, Array]:
        value = jnp.asarray(function(state), float)
        return value, value

    return jax.vmap(jax.jacfwd(twice, has_aux=True))(states)[::-1]


def noise_at(dynamics: Dynamics, states: Array) -> Any:
    sigma, d = dynamics.sigma, states.shape[1]
    if isinstance(sigma, Scaled):
        root = sigma.base
        return ScaledNoise(*with_slopes(sigma.factor, states), root, inverse_lower(root))
    if d == 1 or not jnp.ndim(value_at(sigma, states[0])):
        scalar = with_slopes(lambda x: jnp.reshape(jnp.asarray(value_at(sigma, x)), ()), states)
        return ScaledNoise(*scalar, np.eye(d), np.eye(d))
    if is_function(sigma):
        return MatrixNoise(*with_slopes(dynamics.sigma_at, states))
    matrix = dynamics.sigma_at(states[0])
    root = jnp.linalg.cholesky(matrix @ matrix.T)
    return ScaledNoise(jnp.ones(len(states)), jnp.zeros_like(states), root, inverse_lower(root))
