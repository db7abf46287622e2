"""The stationary density of each path's first point, as a term of the likelihood."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.interpolate import CubicSpline

from jdbayes.dynamics import Dynamics
from jdbayes.likelihoods.axis import Axis
from jdbayes.numerics import Leaf
from jdbayes.observations import Transitions
from jdbayes.outlook.generator import generator, stationary_mass
from jdbayes.priors.frame import Frame

# The error of a log density falls as 1 / nodes^2, and matters in proportion to the paths.
NODES, MANY_PATHS = 80, 1000


class FirstPoints(NamedTuple):
    """Nodes, and the sum of the weights that interpolate the first points between them."""

    nodes: Leaf
    weights: Leaf

    @classmethod
    def of(cls, data: Transitions, frame: Frame, positive: bool) -> "FirstPoints":
        first = data.x[np.unique(data.path, return_index=True)[1]]
        seen = np.array([min(data.x.min(), data.y.min()), max(data.x.max(), data.y.max())])
        low, high = seen + 0.3 * np.ptp(seen) * np.array([-1, 1])
        low = max(low, seen[0] / 10) if positive else low
        axis = Axis(low, high, lambda x: np.hypot(x - frame.anchor, frame.width))
        nodes = axis.nodes(NODES * (1 + (len(first) > MANY_PATHS)))[0]
        spline = CubicSpline(nodes, np.eye(len(nodes)))
        blocks = np.array_split(first, -(-len(first) // 10_000))
        return cls(nodes, sum(spline(block).sum(0) for block in blocks))

    def log_density(self, process: Dynamics) -> Array:
        mass = stationary_mass(generator(process, jnp.asarray(self.nodes), smooth=True))
        # Below this, the solution is rounding error.
        return self.weights @ jnp.log(
            jnp.hypot(mass, 1e-14) / jnp.asarray(jnp.gradient(self.nodes))
        )
