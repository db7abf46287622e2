"""Uniform cubic B-splines: how every curve is evaluated, at a cost free of its detail."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.numerics import Floats

_POWERS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


def control_positions(count: int) -> Floats:
    """Where each control value acts, on the scale on which the spline covers [0, 1]."""
    return (np.arange(count) - 1) / (count - 3)


def spline(controls: Array | Floats, position: Array | Floats) -> Array:
    """The values, at positions in [0, 1], of splines whose controls run along the first axis.

    NumPy arguments give a NumPy result.
    """
    xp = np if isinstance(controls, np.ndarray) and isinstance(position, np.ndarray) else jnp
    cells = len(controls) - 3
    windows = xp.stack([controls[i : i + cells] for i in range(4)], axis=-1)
    powers = xp.moveaxis(windows @ _POWERS.T, -1, 1)
    cell = xp.clip((position * cells).astype(np.int32), 0, cells - 1)
    t = (position * cells - cell).reshape(position.shape + (1,) * (controls.ndim - 1))
    c = xp.moveaxis(xp.take(powers, cell, axis=0, mode="clip"), position.ndim, 0)
    return c[0] + t * (c[1] + t * (c[2] + t * c[3]))
