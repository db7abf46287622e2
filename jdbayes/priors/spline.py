"""Uniform B-splines: how every curve is evaluated, at a cost free of its detail."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.numerics import Floats, Leaf

# By degree: from a cell's control values to its polynomial's coefficients.
_POWERS = {
    2: np.array([[1, 1, 0], [-2, 2, 0], [1, -2, 1]]) / 2,
    3: np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6,
}


def control_positions(count: int, degree: int = 3) -> Floats:
    """Where each control value acts, on the scale on which the spline covers [0, 1]."""
    return (np.arange(count) - (degree - 1) / 2) / (count - degree)


def to_pieces(count: int, degree: int = 3) -> Floats:
    """The linear map (cell, power, control) from control values to each cell's polynomial."""
    return np.array([_POWERS[degree] @ np.eye(degree + 1, count, k) for k in range(count - degree)])


def locate(position: Leaf, cells: int) -> tuple[Leaf, Leaf]:
    """The cell of each position in [0, 1], and how far into it that is."""
    cell = (position * cells).astype(np.int32).clip(0, cells - 1)
    return cell, position * cells - cell


def spline(controls: Array | Floats, position: Array | Floats) -> Array:
    """A cubic spline's value at positions in [0, 1]. NumPy arguments give a NumPy result."""
    xp = np if isinstance(controls, np.ndarray) and isinstance(position, np.ndarray) else jnp
    pieces = to_pieces(len(controls)) @ controls
    cell, t = locate(position, len(pieces))
    c = xp.take(pieces, cell, axis=0, mode="clip")
    return c[..., 0] + t * (c[..., 1] + t * (c[..., 2] + t * c[..., 3]))
