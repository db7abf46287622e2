"""Moves that resample the skeletons of all intervals at once, given the process.

Independent proposals alone leave the few intervals that jump into a steep region stuck, and those
carry the information on the drift's tails. So every interval also gets local moves of its jumps
and Hamiltonian moves of its bridge.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.likelihoods.bridge import build_bridge, log_weights, place_jumps
from jdbayes.likelihoods.skeleton import ImputedSkeleton
from jdbayes.numerics import Leaf

JUMP_MOVES = 6
LEAPFROGS = 3


class Skeletons(NamedTuple):
    """Jump flags and innovations per slot, and how often each interval's bridge has moved."""

    jumps: Leaf
    noise: Leaf
    moves: Leaf

    @classmethod
    def start(cls, likelihood: ImputedSkeleton) -> "Skeletons":
        """Straight bridges, with a jump where one is likely: last, so it has no time to relax."""
        layout = likelihood.layout
        likely = (likelihood.chance > 0.5)[layout.path]
        jumps = likely & (layout.place == layout.substeps[layout.path] - 1)
        return cls(jumps, np.zeros_like(layout.ahead), np.zeros(len(layout.first), int))


def _propose_jumps(
    likelihood: ImputedSkeleton, now: Skeletons, key: Array
) -> tuple[Array, Array, Array]:
    """New flags and innovations, and the log proposal ratio. Each path picks one kind of move."""
    layout, path = likelihood.layout, likelihood.layout.path
    path_key, slot_key, noise_key = jax.random.split(key, 3)
    kind, where, refresh = jax.random.uniform(path_key, (3, len(layout.first)))[:, path]
    count, place, chance = layout.substeps[path], layout.place, likelihood.chance[path]
    chosen = (where * count).astype(int)

    # Exchange two neighbouring sub-steps, which moves one node. Or turn all of them round.
    partner = (chosen + 1) % count
    swapped = jnp.where(place == chosen, partner, jnp.where(place == partner, chosen, place))
    shifted = (place + jnp.where(where < 0.5, 1, -1)) % count
    source = jnp.where(kind < 0.15, swapped, jnp.where(kind < 0.4, shifted, place))
    source = layout.first[path] + jnp.where(layout.live, source, place)
    jumps = now.jumps[source]
    noise = jnp.where((kind < 0.15)[:, None], now.noise[source], now.noise)
    # Add or remove one jump. Or draw them all afresh.
    jumps ^= (kind > 0.4) & (kind < 0.4 + 0.2 * jnp.minimum(chance, 1)) & (place == chosen)
    afresh, each = (kind > 0.6) & layout.live, chance / count
    jumps = jnp.where(afresh, jax.random.uniform(slot_key, each.shape) < each, jumps)
    removed = now.jumps.astype(int) - jumps
    log_ratio = layout.per_path(jnp.where(afresh, removed * jax.scipy.special.logit(each), 0.0))
    renewed = ((kind > 0.4) & (refresh < 0.5))[:, None]
    return jumps, jnp.where(renewed, jax.random.normal(noise_key, noise.shape), noise), log_ratio


def _accept(
    likelihood: ImputedSkeleton, now: Skeletons, jumps: Array, noise: Array, gain: Array, key: Array
) -> tuple[Skeletons, Array]:
    accepted = -jax.random.exponential(key, gain.shape) < gain
    slots = accepted[likelihood.layout.path]
    jumps, noise = jnp.where(slots, jumps, now.jumps), jnp.where(slots[:, None], noise, now.noise)
    return now._replace(jumps=jumps, noise=noise), accepted


def _move_bridges(
    likelihood: ImputedSkeleton, dynamics: Dynamics, now: Skeletons, key: Array
) -> tuple[Skeletons, Array]:
    """HMC that is exact for the innovations' normal prior. Also returns the new log weights."""
    layout = likelihood.layout
    placement = place_jumps(layout, now.jumps, likelihood.capacity)
    angle_key, momentum_key, accept_key = jax.random.split(key, 3)
    # A random step for each path suits stiff intervals and easy ones without any tuning.
    angle = 0.7 * 10 ** -(jax.random.uniform(angle_key, layout.first.shape) ** 2)
    angle = angle[layout.path][:, None]

    def total(noise: Array) -> tuple[Array, Array]:
        weights = log_weights(dynamics, layout, build_bridge(layout, placement, noise))
        return weights.sum(), weights

    def leapfrog(state: tuple[Array, Array], entering: Array) -> tuple[tuple[Array, Array], tuple]:
        noise, momentum = state
        force, weights = jax.grad(total, has_aux=True)(noise)
        # Running sums cross paths, so one path's runaway must stay bounded. Any force is valid.
        kick = angle / 2 * jnp.clip(jnp.nan_to_num(force), -100, 100)
        momentum += entering * kick
        energy = layout.per_path((noise**2 + momentum**2).sum(1)) / 2 - weights
        momentum += kick
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        turned = cos * noise + sin * momentum, cos * momentum - sin * noise
        return turned, (noise, energy, weights)

    start = now.noise, jax.random.normal(momentum_key, now.noise.shape)
    _, (noise, energy, weights) = jax.lax.scan(leapfrog, start, jnp.arange(LEAPFROGS + 1) > 0)
    now, accepted = _accept(
        likelihood, now, now.jumps, noise[-1], energy[0] - energy[-1], accept_key
    )
    return now._replace(moves=now.moves + accepted), jnp.where(accepted, weights[-1], weights[0])


def sweep(likelihood: ImputedSkeleton, dynamics: Dynamics, now: Skeletons, key: Array) -> Skeletons:
    bridge_key, jump_key = jax.random.split(key)
    now, weights = _move_bridges(likelihood, dynamics, now, bridge_key)
    if not dynamics.has_jumps:
        return now

    def move_jumps(state: tuple[Skeletons, Array], keys: Array) -> tuple[tuple, None]:
        now, weights = state
        jumps, noise, log_ratio = _propose_jumps(likelihood, now, keys[0])
        proposed = log_weights(dynamics, likelihood.layout, likelihood.bridge_for(jumps, noise))
        now, accepted = _accept(
            likelihood, now, jumps, noise, proposed - weights + log_ratio, keys[1]
        )
        return (now, jnp.where(accepted, proposed, weights)), None

    return jax.lax.scan(move_jumps, (now, weights), jax.random.split(jump_key, (JUMP_MOVES, 2)))[0][
        0
    ]
