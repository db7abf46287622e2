"""One iteration of NUTS for the parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer.hmc_util import IntegratorState, build_tree

from jdbayes.batching import together
from jdbayes.compiled_code import compiled
from jdbayes.inference.leapfrog import Leapfrog, Point, leapfrog_from
from jdbayes.inference.tuning import MAX_TREE_DEPTH, Tuning
from jdbayes.likelihoods.bridge import Bridge
from jdbayes.numerics import Leaf
from jdbayes.posterior.target import Target

# The change in energy that makes a step be split, and that which its parts must then stay within.
ERROR_WHOLE, ERROR_IN_PARTS = 4.0, 1.0
MOST_PARTS = 8
# Strides of one length could come full circle every time.
JITTER = 0.4


class Stats(NamedTuple):
    """One iteration's statistics, under ArviZ's names; and the share of steps that were split."""

    lp: Array
    energy: Array
    acceptance_rate: Array
    step_size: Array
    n_steps: Array
    tree_depth: Array
    diverging: Array
    split_rate: Array


class _Trail(NamedTuple):
    """What it took to reach a point, and whether the last step cannot be retraced."""

    leapfrogs: Leaf
    splits: Leaf
    one_way: Leaf


def _chosen(take: Array, new: Point, old: Point) -> Point:
    return jax.tree.map(lambda a, b: jnp.where(take, a, b), new, old)


def _in_parts(leapfrog: Leapfrog, step: Array, count: Array, start: Point) -> tuple[Point, _Trail]:
    """`count` steps, each in the fewest parts that keep the energy, as in WALNUTS. So a narrow
    corner of the posterior slows only the steps that are in it.

    Coming back must take as many parts, or the move would not keep the posterior. One loop tries
    more parts onward and then fewer back, so that the gradient is compiled once.
    """

    def attempt(state: tuple) -> tuple:
        parts, back, end, trail = state
        origin, part = _chosen(back, end, start), jnp.where(back, -step, step) / parts
        reached = jax.lax.fori_loop(0, parts * count, lambda _, at: leapfrog(part, at), origin)
        allowed = jnp.where(parts > 1, ERROR_IN_PARTS, ERROR_WHOLE)
        kept = jnp.abs(reached.energy - origin.energy) < allowed
        trail = _Trail(trail.leapfrogs + parts * count, trail.splits | (parts > 1), back & kept)
        turned = back | kept | (parts == MOST_PARTS)
        parts = ~trail.one_way * jnp.where(turned, parts // 2, 2 * parts)
        return parts, turned, _chosen(back, end, reached), trail

    first = 1, False, start, _Trail(0 * count, jnp.array(False), jnp.array(False))
    return jax.lax.while_loop(lambda state: state[0] > 0, attempt, first)[2:]


def _step(
    target: Target,
    tuning: Tuning,
    z: Array,
    potential: Array,
    gradient: Array,
    step_size: Array,
    key: Array,
) -> tuple[Array, ...]:
    """The next z, theta, potential and gradient, and the `Stats` as one vector.

    Entries of z whose rows of the root are zero stay as they are.
    """
    root, inverse_root, frequency, deepest, stride = tuning
    leapfrog = leapfrog_from(z, target, root, frequency)
    normal_key, tree_key = jax.random.split(jax.random.wrap_key_data(key))
    normals = jax.random.normal(normal_key, (len(frequency) + 1,))
    momentum, count = normals[1:], jnp.rint(stride * (1 + JITTER * jax.lax.erf(normals[0])))

    def leaf(step: Array, _: Array, now: tuple) -> IntegratorState:
        (v, value, before), momentum, _, slope = now
        end, own = _in_parts(leapfrog, step, count.astype(int), Point(v, momentum, value, slope))
        place = end.v, end.potential, jax.tree.map(jnp.add, before, own)
        # To NumPyro a step that cannot be retraced is a divergence, so its subtree is not used.
        value = jnp.where(own.one_way, jnp.inf, end.potential)
        return IntegratorState(place, end.momentum, value, end.slope)

    place = 0 * momentum, potential, _Trail(*jnp.zeros(3, int))
    start = IntegratorState(place, momentum, potential, gradient @ root)
    metric, depths = jnp.ones_like(momentum), (deepest, MAX_TREE_DEPTH)
    tree = build_tree(
        leaf, lambda _, r: r @ r / 2, start, metric, step_size, tree_key, max_tree_depth=depths
    )
    trail = jax.tree.map(jnp.add, tree.z_left[2], tree.z_right[2])
    stats = Stats(
        lp=-tree.z_proposal_pe,
        energy=tree.z_proposal_energy,
        acceptance_rate=tree.sum_accept_probs / tree.num_proposals,
        step_size=step_size,
        n_steps=trail.leapfrogs,
        tree_depth=tree.depth,
        diverging=tree.diverging & (trail.one_way == 0),
        split_rate=trail.splits / tree.num_proposals,
    )
    moved = z + root @ tree.z_proposal[0]
    theta, gradient = target.space.unwhiten(moved)[0], tree.z_proposal_grad @ inverse_root
    return moved, theta, tree.z_proposal_pe, gradient, jnp.hstack(stats)


@compiled
def nuts_step(
    target: Target, tuning: Tuning, bridges: Bridge | None, *state: Array
) -> tuple[Array, ...]:
    """`_step` for chains along a leading axis, each given its own imputed paths, if any."""
    return together(lambda bridge, *own: _step(target.given(bridge), tuning, *own), bridges, *state)
