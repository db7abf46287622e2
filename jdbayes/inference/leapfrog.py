"""Hamiltonian trajectories of a given length, for the moves between iterations of NUTS."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jdbayes.batching import together
from jdbayes.compiled_code import compiled
from jdbayes.numerics import Leaf


class End(NamedTuple):
    """Where a trajectory ended, and how much energy it gained."""

    z: Leaf
    momentum: Leaf
    potential: Leaf
    gradient: Leaf
    energy_gain: Leaf


@compiled
def leapfrog(
    target: Any, root: Array, known: Any, z: Array, momentum: Array, step: Array, count: int
) -> End:
    """`count` steps for chains along a leading axis. With none, it evaluates the potential.

    Each chain's is that of the target given what is `known` to it, such as its imputed paths.
    """

    def one(own: Any, z: Array, momentum: Array, step: Array) -> End:
        def advance(i: Array, last: End) -> End:
            # The first turn stays put, so that the gradient is compiled once.
            length = (i > 0) * step
            midway = last.momentum - length / 2 * (last.gradient @ root)
            z = last.z + length * (root @ midway)
            potential, gradient = jax.value_and_grad(target.given(own).potential)(z)
            momentum = midway - length / 2 * (gradient @ root)
            gain = potential - last.potential + (momentum**2 - last.momentum**2).sum() / 2
            return End(z, momentum, potential, gradient, (i > 0) * (last.energy_gain + gain))

        start = End(z, momentum, jnp.zeros(()), jnp.zeros_like(z), jnp.zeros(()))
        return jax.lax.fori_loop(0, count + 1, advance, start)

    return together(one, known, z, momentum, step)
