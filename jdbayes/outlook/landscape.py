"""The drift as a landscape: its potential, and the states in which it would come to rest."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import roots_sh_legendre

from jdbayes.batching import over_draws
from jdbayes.likelihoods.survey import Source
from jdbayes.numerics import Floats

NODES, WEIGHTS = roots_sh_legendre(48)
NEWTON_STEPS = 30
# In units of the states' spread: the longest move of the search, and how near is the same place.
STRIDE, SAME = 0.15, 1e-3


def potential(source: Source, theta: Array, x: Array, origin: Array) -> Array:
    """Minus the integral of a scalar drift from the origin to each of x (point, 1)."""
    between = origin + NODES[:, None, None] * (x - origin)
    return (
        WEIGHTS
        @ jax.vmap(jax.vmap(source.dynamics(theta).drift_at))(between)[..., 0]
        * (origin - x[:, 0])
    )


def _search(
    source: Source, theta: Array, starts: Array, spread: Array
) -> tuple[Array, Array, Array]:
    """From each start: where the drift leads, the last move there, and the drift's Jacobian."""
    drift_at = source.dynamics(theta).drift_at

    def move(x: Array, damping: Array) -> tuple[Array, tuple[Array, Array]]:
        drift, slope = drift_at(x) / spread, jax.jacfwd(drift_at)(x) * spread / spread[:, None]
        # An implicit step of the flow, which becomes Newton's as the drift dies away.
        system = damping * jnp.linalg.norm(drift) / STRIDE * jnp.eye(len(x)) - slope
        step = drift / system[0] if len(x) == 1 else jnp.linalg.solve(system, drift)
        length = jnp.linalg.norm(step)
        return x + spread * step / jnp.maximum(length / STRIDE, 1), (length, slope)

    def one(start: Array) -> tuple[Array, Array, Array]:
        end, seen = jax.lax.scan(move, start, jnp.geomspace(1, 0.01, NEWTON_STEPS))
        return end, seen[0][-1], seen[1][-1]

    return jax.vmap(one)(starts)


def stable_states(
    source: Source, theta: Floats, starts: Floats, box: Floats, spread: Floats
) -> Floats:
    """Within the box (side, d), as (..., state, d) in order of the first coordinate; NaN pads."""
    ends, lengths, slopes = over_draws(_search, source, theta, starts, spread)
    found = (lengths < SAME / 10) & ((box[0] <= ends) & (ends <= box[1])).all(-1)
    found[found] = np.linalg.eigvals(slopes[found]).real.max(-1) < 0
    for i in range(len(starts)):
        same = np.abs((ends[..., :i, :] - ends[..., i : i + 1, :]) / spread).max(-1) < SAME
        found[..., i] &= ~(same & found[..., :i]).any(-1)
    ends[~found] = np.nan
    order = np.argsort(ends[..., :1], axis=-2)[..., : max(found.sum(-1).max(), 1), :]
    return np.take_along_axis(ends, order, axis=-2)
