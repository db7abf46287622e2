"""Paths of a process, in Heun steps that end at each jump and shorten wherever it is stiff."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.markov import Kernel

# The most that a step may be of the time in which drift or sigma acts.
ROUGHEST = 0.15
MOST_EXTRA_STEPS = 100_000


class Move(NamedTuple):
    """One step of diffusion, from `start` to `end`, and then any jump, to `landing`."""

    start: Array
    end: Array
    landing: Array
    sigma: Array
    h: Array
    chance: Array  # a spare uniform number


class _Walker(NamedTuple):
    x: Array
    left: Array
    hazard: Array
    key: Array
    steps: Array
    done: Array


def _pace(process: Dynamics, x: Array) -> Array:
    slope = jax.jacfwd(process.drift_at)(x)
    pace = jnp.sqrt(jnp.abs(slope * slope.T).sum())  # the same in any units
    if len(x) == 1:
        pace += 4 * jax.jacfwd(process.sigma_at)(x).sum() ** 2
    return jnp.nan_to_num(pace, posinf=0.0)


def walk(
    process: Dynamics,
    start: Array,
    span: Array | float,
    substeps: Array | int,
    key: Array,
    watch: Callable[[Move], Array] | None = None,
) -> tuple[Array, Array]:
    """The state after `span`, and the time at which the walk ended.

    It ends early when `watch` is true of a move. A walk that explodes ends in NaN.
    """

    def step(now: _Walker) -> _Walker:
        key, noise_key, size_key, uniform_key = jax.random.split(now.key, 4)
        x, (wait, chance) = now.x, jax.random.uniform(uniform_key, (2,))
        drift, sigma, rate = process.drift_at(x), process.sigma_at(x), process.rate_at(x)
        longest = jnp.minimum(span / substeps * (1 + 1e-9), ROUGHEST / _pace(process, x))
        until_jump = now.hazard / rate
        h = jnp.minimum(jnp.minimum(now.left, longest), until_jump)
        kick = sigma @ jax.random.normal(noise_key, x.shape) * jnp.sqrt(h)
        guess = process.confined(x + h * drift + kick)
        landing = end = process.confined(x + h / 2 * (drift + process.drift_at(guess)) + kick)
        hazard = now.hazard - h * (rate + process.rate_at(end)) / 2
        if process.has_jumps:
            jumps = (h == until_jump) | (hazard <= 0)
            landing = jnp.where(jumps, end + process.sizes_at(end).sample(size_key), end)
            hazard = jnp.where(jumps, -jnp.log1p(-wait), hazard)
        done = watch(Move(x, end, landing, sigma, h, chance)) if watch else jnp.array(False)
        # On average, whatever was watched for happened halfway through the step.
        return _Walker(
            landing, now.left - h * jnp.where(done, 0.5, 1.0), hazard, key, now.steps + 1, done
        )

    def going(now: _Walker) -> Array:
        return (now.left > 0) & ~now.done & (now.steps < substeps + MOST_EXTRA_STEPS)

    wait_key, key = jax.random.split(key)
    hazard, span = jax.random.exponential(wait_key), jnp.asarray(span, float)
    last = jax.lax.while_loop(
        going, step, _Walker(start, span, hazard, key, jnp.array(0), jnp.array(False))
    )
    return jnp.where((last.left > 0) & ~last.done, jnp.nan, last.x), span - last.left


def advance(
    process: Dynamics | Kernel, state: Array, span: Array, substeps: int, key: Array
) -> Array:
    """The state at the next observation."""
    if isinstance(process, Kernel):
        return process.advance(state, key)
    return walk(process.over(span), state, span, substeps, key)[0]
