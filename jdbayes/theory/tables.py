"""Any transition density, evaluated between points.

It is a function logpdf(x, y) of flat arrays, taken pairwise, or a finite chain's matrix. A function
may return leading axes, as a fit's does for its draws, and results then have them too.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jdbayes.arguments import check_points
from jdbayes.numerics import Floats

type Density = Callable[[Any, Any], Any] | ArrayLike


def _matrix(density: Any) -> Floats:
    matrix = np.asarray(density, float)
    square = matrix.ndim >= 2 and matrix.shape[-1] == matrix.shape[-2]
    if not (square and (matrix >= 0).all() and np.allclose(matrix.sum(-1), 1)):
        raise ValueError(
            "A transition density must be a function logpdf(x, y), or a square matrix of "
            "probabilities whose rows add up to 1."
        )
    return matrix


@jax.enable_x64(True)
def log_values(density: Density, x: Any, y: Any) -> Floats:
    """At x and y, which broadcast."""
    x, y = np.broadcast_arrays(x, y)
    if not callable(density):
        if not np.isin([x, y], states := range(_matrix(density).shape[-1])).all():
            raise ValueError(f"The states of this chain are the whole numbers 0 to {states[-1]}.")
        with np.errstate(divide="ignore"):
            return np.log(_matrix(density)[..., x.astype(int), y.astype(int)])
    values = np.asarray(density(x.ravel(), y.ravel()), float)
    if values.shape[-1:] != (x.size,) or np.isnan(values).any():
        raise ValueError(
            "logpdf(x, y) must give one log density, not NaN, for each pair of points."
        )
    return values.reshape(values.shape[:-1] + x.shape)


def quadrature(density: Density, grid: ArrayLike | None) -> tuple[np.ndarray, Floats]:
    """Nodes and weights: the trapezoid rule, or plain sums over the states of a chain."""
    if grid is None and callable(density):
        raise ValueError("A function logpdf(x, y) needs a grid to integrate over.")
    nodes = np.arange(_matrix(density).shape[-1]) if grid is None else np.asarray(grid)
    if nodes.ndim != 1 or len(nodes) < 2 or not (np.diff(check_points("grid", nodes)) > 0).all():
        raise ValueError("grid must be a flat array of increasing points.")
    if (np.diff(nodes) == 1).all() and nodes[0] == round(nodes[0]):
        return nodes, np.ones(len(nodes))
    return nodes, np.convolve(np.diff(nodes), [0.5, 0.5])
