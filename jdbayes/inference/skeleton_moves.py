"""Moves that resample the skeletons of all intervals at once, given the process.

Every interval gets independent proposals. Those alone would leave stuck the few that jump into a
steep region, which carry the information on the drift's tails. So the hard intervals also get
Hamiltonian moves of their bridges and local moves of their jumps.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.likelihoods.bridge import Skeletons, log_weights
from jdbayes.likelihoods.path_sets import Paths
from jdbayes.likelihoods.skeleton import ImputedSkeleton

FRESH_MOVES = 3
LOCAL_MOVES = 4
LEAPFROGS = 2
# The share of fresh paths with jumps whose diffusion is widened, and by how much in one dimension.
WIDENED, WIDENING = 0.35, 1.7

# A proposed state, and for each path the log of the reverse proposal's density over this one's.
type Proposal = Callable[[Paths, Skeletons, Array], tuple[Skeletons, Array]]


class Swept(NamedTuple):
    """New skeletons, and which paths moved. They are valid only if there was room for `flagged`,
    the most jump flags that any proposal held."""

    skeletons: Skeletons
    moved: Array
    flagged: Array


def _mixed(take: Array, new: Skeletons, old: Skeletons) -> Skeletons:
    return jax.tree.map(lambda a, b: jnp.where(take, a.T, b.T).T, new, old)


def _log_fresh(paths: Paths, jumps: Array) -> Array:
    """The log probability that `_afresh` gives each path these flags."""
    m, count = paths.layout.substeps, paths.layout.per_path(jumps.astype(jnp.int32))
    none, one, two, scattered = paths.chances.T
    each = paths.scatter / jnp.maximum(m, 1)
    placed = [none, one / jnp.maximum(m, 1), two / jnp.maximum(m * (m - 1) / 2, 1)]
    exactly = jnp.select([count == k for k in range(3)], placed)
    return jnp.log(exactly + scattered * each**count * (1 - each) ** (m - count))


def _afresh(paths: Paths, now: Skeletons, key: Array) -> tuple[Skeletons, Array]:
    """No jump, one, two, or each sub-step flagged by its own coin."""
    layout, (path_key, slot_key, noise_key) = paths.layout, jax.random.split(key, 3)
    m, (which, here, there) = layout.substeps, jax.random.uniform(path_key, (3, len(layout.first)))
    kind = (which[:, None] > jnp.cumsum(paths.chances, 1)[:, :3]).sum(1)
    first = (here * m).astype(int)
    second = (first + 1 + (there * (m - 1)).astype(int)) % jnp.maximum(m, 1)
    first, second = jnp.where(kind % 3 > 0, first, -1), jnp.where(kind == 2, second, -1)
    each = (kind == 3) * paths.scatter / jnp.maximum(m, 1)
    coin, picks = jax.random.uniform(slot_key, (2, len(layout.path)))
    jumps = (layout.place == first[layout.path]) | (layout.place == second[layout.path])
    jumps = (jumps | (coin < each[layout.path])) & layout.live
    fresh = Skeletons(jumps, jax.random.normal(noise_key, now.noise.shape), picks)
    return fresh, _log_fresh(paths, now.jumps) - _log_fresh(paths, jumps)


def _afresh_or_wider(paths: Paths, now: Skeletons, key: Array) -> tuple[Skeletons, Array]:
    """As `_afresh`, but some paths that jump have their total diffusion spread more widely.

    Jumps that cancel or relax need a total far in its tail. Else they would seldom come, or go.
    """
    layout, (fresh_key, coin_key), d = paths.layout, jax.random.split(key), now.noise.shape[1]
    fresh, log_ratio = _afresh(paths, now, fresh_key)
    wider = 1 + WIDENING / d

    def totals(own: Skeletons) -> tuple[Array, Array, Array]:
        """By path: the mean quiet innovation, their number, and the chance of widening it."""
        quiet = layout.live & ~own.jumps
        count = layout.per_path(1.0 * quiet)
        mean = layout.per_path(quiet[:, None] * own.noise) / jnp.maximum(count, 1)[:, None]
        return mean, count, WIDENED * ((count > 0) & (count < layout.substeps))

    def log_excess(mean: Array, count: Array, chance: Array) -> Array:
        """Of the proposal's density over the prior's."""
        gain = count * (mean**2).sum(1) * (1 - wider**-2) / 2 - d * math.log(wider)
        return jnp.logaddexp(jnp.log1p(-chance), jnp.log(chance) + gain)

    mean, count, chance = totals(fresh)
    added = (wider - 1) * mean * (jax.random.uniform(coin_key, chance.shape) < chance)[:, None]
    fresh = fresh._replace(noise=fresh.noise + ~fresh.jumps[:, None] * added[layout.path])
    return fresh, log_ratio + log_excess(*totals(now)) - log_excess(mean + added, count, chance)


def _nearby(paths: Paths, now: Skeletons, key: Array) -> tuple[Skeletons, Array]:
    """Each path picks one kind of move. All are symmetric but the last."""
    layout, (path_key, fresh_key) = paths.layout, jax.random.split(key)
    kinds, where, renew = jax.random.uniform(path_key, (3, len(layout.first)))
    kind, count, place = kinds[layout.path], layout.substeps[layout.path], layout.place
    chosen, sign = (where[layout.path] * count).astype(int), jnp.sign(where - 0.5)[layout.path]

    # Exchange two neighbouring sub-steps, which moves one node. Or turn them all round.
    partner = (chosen + 1) % count
    swapped = jnp.where(place == chosen, partner, jnp.where(place == partner, chosen, place))
    turned = (place + jnp.where(kind < 0.35, sign.astype(int), chosen)) % count
    source = jnp.where(kind < 0.15, swapped, jnp.where(kind < 0.55, turned, place))
    source = layout.first[layout.path] + jnp.where(layout.live, source, place)
    jumps, noise, picks = jax.tree.map(lambda field: field[source], now)
    # Add or remove one jump. Or draw them all afresh.
    fresh, log_ratio = _afresh(paths, now, fresh_key)
    jumps ^= (kind > 0.55) & (kind < 0.7) & (place == chosen)
    jumps = jnp.where(kind > 0.7, fresh.jumps, jumps)
    renewed = (renew < jnp.where(kinds > 0.35, 0.6, 0.0))[layout.path]
    rest = _mixed(renewed, fresh, Skeletons(jumps, noise, picks))
    return rest._replace(jumps=jumps), jnp.where(kinds > 0.7, log_ratio, 0.0)


def _accepted(gain: Array, key: Array) -> Array:
    return -jax.random.exponential(key, gain.shape) < gain


def _metropolis(
    paths: Paths, dynamics: Dynamics, propose: Proposal, count: int, now: Skeletons, key: Array
) -> Swept:
    def move(state: tuple[Swept, Array], turn: tuple[Array, Array]) -> tuple[tuple, None]:
        (now, moved, flagged), weights = state
        real, keys = turn
        proposal, log_ratio = propose(paths, now, keys[0])
        # The first turn only weighs the current state, so that the density is compiled once.
        proposal = jax.tree.map(lambda new, old: jnp.where(real, new, old), proposal, now)
        proposed = log_weights(dynamics, paths.layout, paths.bridge_for(proposal))
        proposed = jnp.where(jnp.isnan(proposed), -jnp.inf, proposed)
        accepted = real & _accepted(proposed - weights + log_ratio, keys[1])
        now = _mixed(accepted[paths.layout.path], proposal, now)
        swept = Swept(now, moved | accepted, jnp.maximum(flagged, proposal.jumps.sum()))
        return (swept, jnp.where(accepted | ~real, proposed, weights)), None

    begin = Swept(now, jnp.zeros(len(paths.scatter), bool), now.jumps.sum())
    turns = jnp.arange(count + 1) > 0, jax.random.split(key, (count + 1, 2))
    return jax.lax.scan(move, (begin, jnp.zeros(len(paths.scatter))), turns)[0][0]


def _hamiltonian(paths: Paths, dynamics: Dynamics, now: Skeletons, key: Array) -> Swept:
    """HMC that is exact for the innovations' normal prior."""
    layout = paths.layout
    angle_key, momentum_key, accept_key = jax.random.split(key, 3)
    # A random step for each path suits stiff intervals and easy ones without any tuning.
    angle = 0.7 * 10 ** -(jax.random.uniform(angle_key, layout.first.shape) ** 2)
    angle = angle[layout.path][:, None] * layout.live[:, None]

    def total(noise: Array) -> tuple[Array, Array]:
        weights = log_weights(dynamics, layout, paths.bridge_for(now._replace(noise=noise)))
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
        return (cos * noise + sin * momentum, cos * momentum - sin * noise), (noise, energy)

    start = now.noise, jax.random.normal(momentum_key, now.noise.shape)
    _, (noise, energy) = jax.lax.scan(leapfrog, start, jnp.arange(LEAPFROGS + 1) > 0)
    accepted = _accepted(energy[0] - energy[-1], accept_key)
    now = _mixed(accepted[layout.path], now._replace(noise=noise[-1]), now)
    return Swept(now, accepted, now.jumps.sum())


def sweep_all(likelihood: ImputedSkeleton, dynamics: Dynamics, now: Skeletons, key: Array) -> Swept:
    return _metropolis(likelihood.paths, dynamics, _afresh_or_wider, FRESH_MOVES, now, key)


def sweep_hard(
    likelihood: ImputedSkeleton, dynamics: Dynamics, now: Skeletons, key: Array
) -> Swept:
    """A path counts as moved only if its bridge did: a swap of two like sub-steps proves little."""
    paths, (bridge_key, jump_key) = likelihood.hard, jax.random.split(key)
    own, moved, flagged = _hamiltonian(paths, dynamics, paths.taken_from(now), bridge_key)
    if dynamics.has_jumps:
        own, _, flagged = _metropolis(paths, dynamics, _nearby, LOCAL_MOVES, own, jump_key)
    everywhere = jnp.zeros(len(likelihood.paths.scatter), bool)
    return Swept(
        paths.put_into(now, own), everywhere.at[paths.index].set(moved, mode="drop"), flagged
    )
