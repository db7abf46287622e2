"""Transition kernels in discrete time, and the laws that they give.

A law's arrays have axes (component, state).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from numpy.typing import ArrayLike

from jdbayes.arguments import check_count, check_pairs, check_points
from jdbayes.compiled_code import compiled
from jdbayes.laws.truncated import FLOOR, normal_mass, truncated_moments, truncated_sample
from jdbayes.limits import MOST_LAGS
from jdbayes.numerics import Floats, Leaf


class Normals(NamedTuple):
    """Each is cut to `bounds`, if there are any, and normalised again."""

    mean: Leaf
    sd: Leaf
    bounds: tuple[float, float] | None = None

    def log_prob(self, y: Array) -> Array:
        logs = -(((y - self.mean) / self.sd) ** 2) / 2 - jnp.log(math.sqrt(2 * math.pi) * self.sd)
        if self.bounds is None:
            return logs
        logs -= jnp.log(normal_mass(self.mean, self.sd, *self.bounds) + FLOOR)
        return jnp.where((self.bounds[0] <= y) & (y <= self.bounds[1]), logs, -jnp.inf)

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        if self.bounds is None:
            return self.mean + self.sd * jax.random.normal(key, shape)
        return truncated_sample(key, jnp.broadcast_to(self.mean, shape), self.sd, *self.bounds)

    def moments(self) -> tuple[Array, Array]:
        if self.bounds is None:
            return self.mean, self.sd**2
        return truncated_moments(self.mean, self.sd, *self.bounds)


class Exponentials(NamedTuple):
    rate: Leaf

    def log_prob(self, y: Array) -> Array:
        return jnp.where(y >= 0, jnp.log(self.rate) - self.rate * y, -jnp.inf)

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.exponential(key, shape) / self.rate

    def moments(self) -> tuple[Array, Array]:
        return 1 / self.rate, 1 / self.rate**2


class Atoms(NamedTuple):
    value: Leaf

    def log_prob(self, y: Array) -> Array:
        return jnp.where(y == self.value, 0.0, -jnp.inf)

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return jnp.broadcast_to(self.value, shape)

    def moments(self) -> tuple[Array, Array]:
        return self.value, 0 * self.value


class Mixture(NamedTuple):
    """The weights need not add up to 1."""

    log_weight: Leaf
    parts: Normals | Exponentials | Atoms

    @classmethod
    def single(cls, mean: Array, sd: Leaf, bounds: tuple[float, float] | None) -> "Mixture":
        return cls(np.zeros((1, 1)), Normals(jnp.atleast_2d(mean), sd, bounds))

    def given(self, x: Array, power: Leaf = 1.0) -> "Mixture":
        """With each weight times a power of its component's density at x."""
        return self._replace(log_weight=self.log_weight + power * self.parts.log_prob(x))

    def log_prob(self, y: Array) -> Array:
        terms = self.log_weight + self.parts.log_prob(y)
        if len(terms) == 1:
            return terms[0] - self.log_weight[0]
        return logsumexp(terms, 0) - logsumexp(self.log_weight, 0)

    def sample(self, key: Array) -> Array:
        pick_key, part_key = jax.random.split(key)
        logits = jnp.broadcast_arrays(self.log_weight, *self.parts.moments())[0]
        pick = jax.random.categorical(pick_key, logits, 0)
        return jnp.take_along_axis(self.parts.sample(part_key, logits.shape), pick[None], 0)[0]

    def moments(self) -> tuple[Array, Array]:
        weight, (means, variances) = jax.nn.softmax(self.log_weight, 0), self.parts.moments()
        mean = (weight * means).sum(0)
        return mean, (weight * (variances + (means - mean) ** 2)).sum(0)


def _simulate(kernel: "Kernel", start: Array, key: Array, n: int) -> Array:
    def step(state: Array, key: Array) -> tuple[Array, Array]:
        return (later := kernel.advance(state, key)), later[0]

    return jax.lax.scan(step, start, jax.random.split(key, n))[1]


_compiled_simulate = compiled(_simulate, "kernel", "n")


@dataclass(frozen=True, eq=False)
class Kernel:
    """One Markov process in discrete time. A state holds the last `order` values, newest first.

    Attributes:
        law: From an array of values for each lag, the NumPyro distribution of the next ones.
    """

    law: Callable[..., Any]
    order: int = 1
    stationary: Mixture | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        check_count("order", self.order, 1, MOST_LAGS)
        if not callable(self.law):
            raise TypeError(f"law must be a function of the last values, not {self.law!r}.")

    def at(self, states: Array) -> Any:
        """The law after each of the states (n, order)."""
        return self.law(*states.T)

    def advance(self, state: Array, key: Array) -> Array:
        return jnp.append(self.at(state[None]).sample(key), state[:-1])

    @jax.enable_x64(True)
    def simulate(self, n: int, seed: int = 0, *, start: ArrayLike = 0.0) -> Floats:
        """A path, oldest first: the values of the state `start`, and n more."""
        first = np.broadcast_to(check_points("start", start), self.order)
        later = _compiled_simulate(self, first, jax.random.key(seed), check_count("n", n))
        if not np.isfinite(later).all():
            raise FloatingPointError("The path is not finite. Check that it does not explode.")
        return np.append(first[::-1], later)

    @jax.enable_x64(True)
    def transition_logpdf(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """The log density of y after x, pairwise. Several lags are the last axis of x."""
        states = check_points("x", x) if self.order > 1 else check_points("x", x)[..., None]
        if states.shape[-1:] != (self.order,):
            raise ValueError(f"The last axis of x must hold {self.order} lags, newest first.")
        states, ends = check_pairs(states, np.expand_dims(y, -1))
        values = self.at(jnp.reshape(states, (-1, self.order))).log_prob(ends[..., 0].ravel())
        return np.asarray(values).reshape(ends.shape[:-1])[()]
