"""One iteration of NUTS for the parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer.hmc_util import IntegratorState, build_tree

from jdbayes.batching import together
from jdbayes.compiled_code import compiled
from jdbayes.inference.tuning import MAX_TREE_DEPTH, Tuning
from jdbayes.likelihoods.bridge import Bridge
from jdbayes.posterior.target import Target


class Stats(NamedTuple):
    """One iteration's statistics, under ArviZ's names."""

    lp: Array
    energy: Array
    acceptance_rate: Array
    step_size: Array
    n_steps: Array
    tree_depth: Array
    diverging: Array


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
    centre, root, inverse_root, frequency, deepest, turns = tuning
    here = inverse_root @ (z - centre)
    evaluate = jax.value_and_grad(lambda v: target.potential(z + root @ (v - here)))

    def leapfrog(step: Array, _: Array, now: tuple[Array, ...]) -> IntegratorState:
        """Half a kick from the force that the normal lacks, its exact swing, and another half."""
        cos, reach = jnp.cos(frequency * step), step * jnp.sinc(frequency * step / jnp.pi)
        v, momentum, _, slope = now
        momentum -= step / 2 * (slope - frequency**2 * v)
        v, momentum = cos * v + reach * momentum, cos * momentum - reach * frequency**2 * v
        value, slope = evaluate(v)
        return IntegratorState(v, momentum - step / 2 * (slope - frequency**2 * v), value, slope)

    momentum_key, tree_key = jax.random.split(jax.random.wrap_key_data(key))
    momentum = jax.random.normal(momentum_key, here.shape)
    start = IntegratorState(here, momentum, potential, gradient @ root)
    # This metric serves only NumPyro's test for a U-turn, which NaN never meets.
    metric, depths = jnp.where(turns, jnp.ones_like(here), jnp.nan), (deepest, MAX_TREE_DEPTH)
    tree = build_tree(
        leapfrog, lambda _, r: r @ r / 2, start, metric, step_size, tree_key, max_tree_depth=depths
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
    moved = z + root @ (tree.z_proposal - here)
    theta, gradient = target.space.unwhiten(moved)[0], tree.z_proposal_grad @ inverse_root
    return moved, theta, tree.z_proposal_pe, gradient, jnp.hstack(stats)


@compiled
def nuts_step(
    target: Target, tuning: Tuning, bridges: Bridge | None, *state: Array
) -> tuple[Array, ...]:
    """`_step` for chains along a leading axis, each given its own imputed paths, if any."""
    return together(lambda bridge, *own: _step(target.given(bridge), tuning, *own), bridges, *state)
