"""The leapfrog step, and trajectories of a given length for trades."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jdbayes.batching import together
from jdbayes.compiled_code import compiled
from jdbayes.numerics import Leaf


class Point(NamedTuple):
    """On a trajectory in v, which moves z by root @ v. The mass matrix is the identity."""

    v: Array
    momentum: Array
    potential: Array
    slope: Array

    @property
    def energy(self) -> Array:
        return self.potential + self.momentum @ self.momentum / 2


type Leapfrog = Callable[[Array, Point], Point]


def leapfrog_from(z: Array, target: Any, root: Leaf, frequency: Leaf | float) -> Leapfrog:
    """A step that is exact for any normal under which each v swings at its `frequency`. With
    frequencies of zero it is the usual one."""
    evaluate = jax.value_and_grad(lambda v: target.potential(z + root @ v))

    def leapfrog(step: Array, now: Point) -> Point:
        reach = step * jnp.sinc(frequency * step / jnp.pi)
        kick = reach / (1 + jnp.cos(frequency * step))
        momentum = now.momentum - kick * now.slope
        potential, slope = evaluate(v := now.v + reach * momentum)
        return Point(v, momentum - kick * slope, potential, slope)

    return leapfrog


class End(NamedTuple):
    """Where a trajectory ended, and how much energy it gained."""

    z: Leaf
    energy_gain: Leaf


@compiled
def trajectory(target: Any, root: Array, known: Any, start: tuple, count: int) -> End:
    """`count` steps for chains along a leading axis, from their z, momentum and length of step.

    Each chain's is that of the target given what is `known` to it.
    """

    def one(own: Any, z: Array, momentum: Array, step: Array) -> End:
        leapfrog = leapfrog_from(z, target.given(own), root, 0.0)

        def advance(i: Array, state: tuple[Point, Array]) -> tuple[Point, Array]:
            # The first turn stays put, so that the gradient is compiled once.
            reached = leapfrog((i > 0) * step, state[0])
            return reached, jnp.where(i > 0, state[1], reached.energy)

        first = Point(0 * momentum, momentum, jnp.zeros(()), 0 * momentum), jnp.zeros(())
        end, energy = jax.lax.fori_loop(0, count + 1, advance, first)
        return End(z + root @ end.v, end.energy - energy)

    return together(one, known, *start)
