"""A normal law cut to an interval, with full relative accuracy in both tails."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erfc, ndtr, ndtri

from jdbayes.numerics import Leaf

# Small enough to ignore, and large enough that the square of its inverse is finite.
FLOOR = 1e-140


def beyond(score: Leaf) -> Array:
    """The standard normal's mass further out than this."""
    return erfc(jnp.abs(score) / math.sqrt(2)) / 2


def mass_between(a: Leaf, b: Leaf, beyond_a: Array, beyond_b: Array) -> Array:
    straddling = jnp.where(b < 0, beyond_b - beyond_a, 1 - beyond_a - beyond_b)
    return jnp.where(a >= 0, beyond_a - beyond_b, straddling)


def normal_mass(mean: Leaf, sd: Leaf, low: Leaf, high: Leaf) -> Array:
    a, b = (low - mean) / sd, (high - mean) / sd
    return mass_between(a, b, beyond(a), beyond(b))


def truncated_moments(mean: Leaf, sd: Leaf, low: Leaf, high: Leaf) -> tuple[Array, Array]:
    """The mean and variance, for finite ends."""
    a, b, mass = (low - mean) / sd, (high - mean) / sd, normal_mass(mean, sd, low, high) + FLOOR
    at_a, at_b = (jax.scipy.stats.norm.pdf(end) / mass for end in (a, b))
    narrowing = 1 + a * at_a - b * at_b - (at_a - at_b) ** 2
    return mean + sd * (at_a - at_b), sd**2 * jnp.maximum(narrowing, 1e-8)


def truncated_draw(uniform: Leaf, mean: Leaf, sd: Leaf, low: Leaf, high: Leaf) -> Array:
    side = jnp.where(low + high > 2 * mean, -1.0, 1.0)  # only the lower tail has precision
    a, b = (ndtr(side * (end - mean) / sd) for end in (low, high))
    return jnp.clip(mean + side * sd * ndtri(a + (b - a) * uniform + FLOOR), low, high)


def truncated_sample(key: Array, mean: Leaf, sd: Leaf, low: Leaf, high: Leaf) -> Array:
    return truncated_draw(jax.random.uniform(key, mean.shape), mean, sd, low, high)
