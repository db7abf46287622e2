"""A scalar process as a Markov chain in continuous time, on nodes."""

import jax
import jax.numpy as jnp
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.laws import NormalMixture

STEPS = 40
# Two implicit stages of this share of a step are of second order, and damp the stiffest modes.
STAGE = 1 - 0.5**0.5


def _landing_below(dynamics: Dynamics, nodes: Array, edges: Array, smooth: bool) -> Array:
    """For a jump from each node (rows), the chance that it lands below each edge."""

    def row(x: Array) -> Array:
        law, sizes = dynamics.sizes_at(x[None]), edges - x
        if smooth or not isinstance(law, NormalMixture):
            return law.below(sizes)
        total = jnp.zeros_like(sizes)
        for weight, mean, variance in zip(
            law.weight, law.mean[:, 0], law.covariance[:, 0, 0], strict=True
        ):
            # In single precision erf is vectorised, and an error of 1e-7 in a chance is harmless.
            z = ((sizes - mean) * jax.lax.rsqrt(2 * variance)).astype(jnp.float32)
            total += weight * (1 + jax.lax.erf(z).astype(float)) / 2
        return total

    return jax.vmap(row)(nodes)


def generator(dynamics: Dynamics, nodes: Array, smooth: bool = False) -> Array:
    """Rates between nodes. The ends reflect, and they catch the jumps that pass them.

    If they are to be differentiated they must be `smooth`, which is slower.
    """
    states, gaps = nodes[:, None], jnp.pad(jnp.diff(nodes), 1, "edge")
    drift = jax.vmap(dynamics.drift_at)(states)[:, 0]
    variance, behind, ahead = jax.vmap(dynamics.sigma_at)(states)[:, 0, 0] ** 2, gaps[:-1], gaps[1:]
    # Where the drift outruns the noise within a cell, just enough is added to keep rates positive.
    least = jnp.abs(drift) * jnp.maximum(behind, ahead)
    variance = jnp.sqrt(jnp.hypot(variance**2, least**2))
    up = (variance + drift * behind) / (ahead * (ahead + behind))
    down = (variance - drift * ahead) / (behind * (ahead + behind))
    rates = jnp.diag(up[:-1], 1) + jnp.diag(down[1:], -1)
    if dynamics.has_jumps:
        edges = jnp.hstack([nodes[0], (nodes[1:-2] + nodes[2:-1]) / 2, nodes[-1]])
        chances = jnp.diff(_landing_below(dynamics, nodes, edges, smooth), prepend=0.0, append=1.0)
        rates += jax.vmap(dynamics.rate_at)(states)[:, None] * jnp.maximum(chances, 0)
    return rates - jnp.diag(rates.sum(1))


def stationary_mass(rates: Array) -> Array:
    pace = -jnp.diagonal(rates)
    balance = (rates / pace[:, None]).T.at[len(rates) // 2].set(1.0)
    mass = jnp.linalg.solve(balance, jnp.zeros(len(rates)).at[len(rates) // 2].set(1.0)) / pace
    return mass / mass.sum()


def absorbed_by(rates: Array, absorbing: Array, time: Array) -> Array:
    """From each node, the chance of having reached an absorbing one, by implicit steps."""
    stage = jnp.linalg.inv(jnp.eye(len(rates)) - STAGE * time / STEPS * rates * ~absorbing[:, None])

    def step(_: Array, chance: Array) -> Array:
        return stage @ (chance + (1 / STAGE - 1) * (stage @ chance - chance))

    return jax.lax.fori_loop(0, STEPS, step, 1.0 * absorbing)


def time_until_absorbed(rates: Array, absorbing: Array, counted: Array) -> Array:
    """From each node, the mean time spent first at the nodes in each column of `counted`."""
    system = jnp.where(absorbing[:, None], jnp.eye(len(rates)), -rates)
    pace = jnp.diagonal(system)[:, None]
    return jnp.linalg.solve(system / pace, counted * ~absorbing[:, None] / pace)
