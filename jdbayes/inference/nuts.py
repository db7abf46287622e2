"""One iteration of NUTS for the parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer import hmc_util

from jdbayes.likelihoods.bridge import Bridge
from jdbayes.numerics import Leaf, compiled, together
from jdbayes.posterior.target import Target

MAX_TREE_DEPTH = 8


class Stats(NamedTuple):
    """One iteration's statistics, under ArviZ's names."""

    lp: Array
    energy: Array
    acceptance_rate: Array
    step_size: Array
    n_steps: Array
    tree_depth: Array
    diverging: Array


class Tuning(NamedTuple):
    """The preconditioner's root, its left inverse, and the most doublings of a tree."""

    root: Leaf
    inverse_root: Leaf
    deepest: Leaf = MAX_TREE_DEPTH


def _step(
    target: Target,
    root: Array,
    inverse_root: Array,
    deepest: Array,
    z: Array,
    potential: Array,
    gradient: Array,
    step_size: Array,
    key: Array,
) -> tuple[Array, ...]:
    """The next z, theta, potential and gradient, and the `Stats` as one vector.

    The tree is built in v = inverse_root @ (z' - z), where the mass matrix is the identity. Entries
    of z whose rows of the root are zero stay as they are.
    """
    momentum_key, tree_key = jax.random.split(jax.random.wrap_key_data(key))
    unit, kinetic = jnp.ones(root.shape[1]), hmc_util.euclidean_kinetic_energy
    _, leapfrog = hmc_util.velocity_verlet(lambda v: target.potential(z + root @ v), kinetic)
    momentum = jax.random.normal(momentum_key, unit.shape)
    start = hmc_util.IntegratorState(0 * unit, momentum, potential, gradient @ root)
    tree = hmc_util.build_tree(
        leapfrog,
        kinetic,
        start,
        unit,
        step_size,
        tree_key,
        max_tree_depth=(deepest, MAX_TREE_DEPTH),
    )
    stats = Stats(
        lp=-tree.z_proposal_pe,
        energy=tree.z_proposal_energy,
        acceptance_rate=tree.sum_accept_probs / tree.num_proposals,
        step_size=step_size,
        n_steps=tree.num_proposals,
        tree_depth=tree.depth,
        diverging=tree.diverging,
    )
    moved = z + root @ tree.z_proposal
    theta, gradient = target.space.unwhiten(moved)[0], tree.z_proposal_grad @ inverse_root
    return moved, theta, tree.z_proposal_pe, gradient, jnp.hstack(stats)


@compiled
def nuts_step(
    target: Target, tuning: Tuning, bridges: Bridge | None, *state: Array
) -> tuple[Array, ...]:
    """`_step` for chains along a leading axis, each given its own imputed paths, if any."""
    return together(
        lambda bridge, *own: _step(target.given(bridge), *tuning, *own), bridges, *state
    )
