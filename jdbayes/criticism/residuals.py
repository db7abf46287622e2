"""One-step predictive residuals, which are independent and standard normal if the model holds."""

import jax
import numpy as np
from jax import Array
from scipy import special

from jdbayes.batching import in_blocks, over_draws
from jdbayes.numerics import Floats
from jdbayes.observations import Transitions
from jdbayes.posterior.target import Space
from jdbayes.simulation import advance

SUBSTEPS = 3


def _ends(space: Space, theta: Array, key: Array, x: Array, spans: Array) -> Array:
    dynamics = space.dynamics(theta)

    def one(start: Array, span: Array, key: Array) -> Array:
        return advance(dynamics, start, span, SUBSTEPS, key)[: np.size(space.frame.centre)]

    return jax.vmap(one)(x, spans, jax.random.split(key, len(x)))


def residuals(space: Space, theta: Floats, data: Transitions, seed: int) -> Floats:
    """Normal scores (n, d) of each end's rank among one simulated end for each row of theta.

    The rank is exactly uniform however few rows there are, and it is randomised within its cell.
    """
    rng, order = np.random.default_rng(seed), np.argsort(data.step, kind="stable")
    x, y = (states[order] for states in data.vectors)

    def block(x: Floats, spans: Floats) -> Floats:
        ends = over_draws(_ends, space, theta, x, spans, batch=4, seed=rng)
        return ends.swapaxes(0, 1)

    gaps = in_blocks(block, data.states[order], data.step[order]) - y[:, None]
    tick = data.recorded("tick", x)[:, None]
    gaps += tick * (rng.random(gaps.shape) - rng.random(tick.shape))
    uniform = ((gaps < 0).sum(1) + rng.random(x.shape)) / (len(theta) + 1)
    return special.ndtri(uniform)[np.argsort(order)]
