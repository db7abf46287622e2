"""Two ways to draw that several laws share."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array


def pick(key: Array, weight: Array) -> Array:
    """An index, with chances in proportion to the weights."""
    total = jnp.cumsum(weight)
    return (total[:-1] < total[-1] * jax.random.uniform(key)).sum()


def by_rejection(
    key: Array, d: int, propose: Callable[[Array], Array], chance: Callable[[Array], Array]
) -> Array:
    """The first proposal (d,) to be kept, each with its own chance."""

    def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, size_key, keep_key = jax.random.split(state[0], 3)
        size = propose(size_key)
        return key, size, jax.random.uniform(keep_key) > chance(size)

    start = key, jnp.zeros(d), jnp.array(True)
    return jax.lax.while_loop(lambda state: state[2], attempt, start)[1]
