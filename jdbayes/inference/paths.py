"""Whole paths between observations, with the time and size of every jump, at given parameters."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import gammaln

from jdbayes.compiled_code import compiled
from jdbayes.dynamics import Dynamics
from jdbayes.inference.imputation import Imputation
from jdbayes.likelihoods.bridge import Bridge, nodes
from jdbayes.likelihoods.layout import Layout
from jdbayes.likelihoods.skeleton import ImputedSkeleton
from jdbayes.likelihoods.survey import Survey
from jdbayes.numerics import Floats, Integers
from jdbayes.posterior.target import Space

FIRST_SWEEPS, LATER_SWEEPS = 80, 25
# Candidates for what happened in a flagged sub-step, by their number of jumps.
CANDIDATES = np.array([128, 128, 32, 32])


class Path(NamedTuple):
    """States (interval, node, d); and each jump's interval, time as a share of it, and size."""

    states: Floats
    interval: Integers
    fraction: Floats
    size: Floats


def _jumps_within(
    dynamics: Dynamics, start: Array, end: Array, h: Array, key: Array
) -> tuple[Array, Array]:
    """Times as shares of a sub-step, NaN where unused, and sizes.

    Each candidate draws all but its first jump, which then follows. One is picked by its weight.
    """
    count, most = np.repeat(1 + np.arange(len(CANDIDATES)), CANDIDATES), len(CANDIDATES)
    time_key, noise_key, size_key, pick_key = jax.random.split(key, 4)
    used, law = np.arange(most) < count[:, None], dynamics.sizes_at(start)
    times = jnp.where(used, jax.random.uniform(time_key, used.shape), jnp.nan)
    sizes = jax.vmap(jax.vmap(law.sample))(jax.random.split(size_key, used.shape))
    sigma = (dynamics.sigma_at(start) + dynamics.sigma_at(end)) / 2
    noise = jnp.sqrt(h) * jax.random.normal(noise_key, (len(count), len(start))) @ sigma.T
    time = jnp.nanmean(times, 1, keepdims=True)
    drift = h * (time * dynamics.drift_at(start) + (1 - time) * dynamics.drift_at(end))
    first = end - start - drift - noise - (sizes * used[..., None])[:, 1:].sum(1)
    prior = count * jnp.log(h * dynamics.rate_at(start)) - gammaln(count + 1)
    weight = prior - np.log(CANDIDATES[count - 1]) + jnp.log(law.density(first) + 1e-300)
    pick = jax.random.categorical(pick_key, weight)
    return times[pick], sizes[pick].at[0].set(first[pick])


@compiled
def _details(space: Space, theta: Array, layout: Layout, bridges: Bridge, key: Array) -> tuple:
    dynamics, bridge = space.dynamics(theta), jax.tree.map(lambda field: field[0], bridges)
    states, at = nodes(dynamics, layout, bridge)[0], bridge.flagged
    if not dynamics.has_jumps:
        return states, at[:0], jnp.zeros((0, 1)), states[:0, None]
    steps = states[at], states[at + 1], layout.h[at], jax.random.split(key, len(at))
    times, sizes = jax.lax.map(lambda one: _jumps_within(dynamics, *one), steps, batch_size=32)
    return states, at, jnp.where(bridge.jumps[at, None], times, jnp.nan), sizes


def impute(space: Space, theta: Floats, seen: Survey, substeps: int, seed: int) -> Iterator[Path]:
    """One path through every interval for each row of theta, from the sampler's own moves."""
    count, rng = len(seen.roughness), np.random.default_rng(seed)
    likelihood = ImputedSkeleton.build(None, seen, np.full(count, substeps)).without_shadows()
    imputation, layout = Imputation(space, likelihood, [rng]), likelihood.paths.layout
    for i, draw in enumerate(theta):
        for _ in range(LATER_SWEEPS if i else FIRST_SWEEPS):
            bridges = imputation.sweep(draw[None])
        key = jax.random.key(rng.integers(2**32))
        states, slots, times, sizes = jax.device_get(_details(space, draw, layout, bridges, key))
        row, column = np.nonzero(np.isfinite(times))
        interval = layout.path[slots[row]]
        fraction = (layout.place[slots[row]] + times[row, column]) / substeps
        order = np.lexsort([fraction, interval])
        states = states[layout.first[:count, None] + np.arange(substeps + 1)]
        yield Path(states, interval[order], fraction[order], sizes[row, column][order])
