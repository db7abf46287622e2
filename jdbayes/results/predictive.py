"""Whole series simulated at draws of the parameters."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.batching import on_accelerator, over_draws
from jdbayes.limits import MOST_VALUES, check_size
from jdbayes.numerics import Floats, pad_to, round_up
from jdbayes.observations import Transitions
from jdbayes.posterior.coordinates import prior_draw
from jdbayes.posterior.target import Space
from jdbayes.simulation import advance

SUBSTEPS = 4
CPU_LANES, GPU_LANES = 8, 200


def _ends(
    space: Space, theta: Array, key: Array, starts: Array, follows: Array, spans: Array
) -> Array:
    process = space.unrounded.dynamics(theta)

    def interval(x: Array, turn: tuple[Array, ...]) -> tuple[Array, Array]:
        start, follows, span, key = turn
        end = advance(process, jnp.where(follows, x, start), span, SUBSTEPS, key)
        return end, end[: np.size(space.frame.centre)]

    turns = starts, follows, spans, jax.random.split(key, len(spans))
    return jax.lax.scan(interval, starts[0], turns)[1]


@jax.enable_x64(True)
def simulate(
    space: Space,
    theta: Floats,
    starts: Floats,
    follows: np.ndarray,
    spans: Floats,
    seed: int,
    lanes: int = CPU_LANES,
) -> Floats:
    """For draws (..., parameter), values (..., span, d). Each span `follows` on from the last, or
    begins afresh at its row of `starts`. On a CPU, `lanes` of them advance in step."""
    draws, size = theta[..., 0].size, round_up(len(spans), 8)
    check_size("The simulated values", draws * starts.size, MOST_VALUES, "Ask for fewer.")
    padded = pad_to(starts, size), pad_to(follows, size), pad_to(spans, size, 0.0)
    batch = min(round_up(draws, 8), GPU_LANES) if on_accelerator() else lanes
    ends = over_draws(_ends, space, theta, *padded, batch=batch, abreast=True, seed=seed)
    return ends[..., : len(spans), :]


def _prior_draw(space: Space, _: Array, key: Array) -> Array:
    return prior_draw(space.model, space.frame, key)


@jax.enable_x64(True)
def prior_draws(space: Space, shape: tuple[int, ...], seed: int) -> Floats:
    return over_draws(_prior_draw, space, np.zeros((*shape, 0)), seed=[seed, 1])


def replicate(
    space: Space, theta: Floats, data: Transitions, seed: int, lanes: int = CPU_LANES
) -> Floats:
    """Series with the data's first points and steps."""
    return simulate(space, theta, data.states, data.follows, data.gaps, seed, lanes)
