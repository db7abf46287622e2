"""The stationary density of a kernel in discrete time."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.likelihoods.survey import Source
from jdbayes.outlook.generator import stationary_mass

FORGETTING, SNAPSHOTS = 200, 32


def known_density(source: Source, theta: Array, y: Array) -> Array:
    return jnp.exp(source.dynamics(theta).stationary.log_prob(y))


def _next_density(source: Source, theta: Array, states: Array, y: Array) -> Array:
    """(y, state)."""
    law = source.dynamics(theta).at(states)
    return jnp.exp(jax.lax.map(law.log_prob, y, batch_size=32)) + jnp.zeros(len(states))


def solved_density(source: Source, theta: Array, y: Array, nodes: Array, widths: Array) -> Array:
    """For one lag: a step on from the stationary law of the chain on some nodes."""
    moves = _next_density(source, theta, nodes[:, None], nodes).T * widths + 1e-14
    rates = moves / moves.sum(1, keepdims=True) * (1 - np.eye(len(nodes)))
    mass = stationary_mass(rates - jnp.diag(rates.sum(1)))
    return _next_density(source, theta, nodes[:, None], y) @ mass


def simulated_density(source: Source, theta: Array, key: Array, y: Array, starts: Array) -> Array:
    """A step on from walkers that have forgotten where they began."""
    kernel = source.dynamics(theta)

    def later(states: Array, key: Array) -> tuple[Array, Array]:
        states = jnp.column_stack([kernel.at(states).sample(key), states[:, :-1]])
        return states, states

    seen = jax.lax.scan(later, starts, jax.random.split(key, FORGETTING + SNAPSHOTS))[1]
    return _next_density(source, theta, seen[FORGETTING:].reshape(-1, kernel.order), y).mean(1)
