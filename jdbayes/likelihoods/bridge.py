"""Imputed paths between observations, in any dimension, and their density.

A skeleton flags the sub-steps that hold jumps, and gives each sub-step a standard normal innovation
and a uniform pick. These fix a path from x to y. Sub-steps without jumps follow a guide, plus
Brownian increments. The last jump closes the path, and any earlier ones are drawn from a fixed law.

The path's weight is its density under the process over the density of that construction, so summing
over the flags and averaging over the rest gives the transition density. The increments are scaled
by sigma, and their total is conditioned on the law of the closing jump. So holding the innovations
fixed holds neither sigma nor the jump law fixed, however many sub-steps there are.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.laws import NormalMixture
from jdbayes.likelihoods import step
from jdbayes.likelihoods.layout import Layout
from jdbayes.likelihoods.noise import noise_at
from jdbayes.likelihoods.vector_jumps import diffusion_beside_jump
from jdbayes.matrices import apply
from jdbayes.numerics import Floats, Leaf

WIDE_SHARE = 0.1


class Leaps(NamedTuple):
    """The fixed normal mixture from which jumps before the last are drawn."""

    weight: Leaf
    mean: Leaf
    root: Leaf
    inverse_root: Leaf

    @classmethod
    def near(cls, law: NormalMixture, diffusion: Floats) -> "Leaps":
        """A law blurred by diffusion, with one wide kernel for whatever it leaves out."""
        weight, mean, covariance = map(np.asarray, law)
        square = np.tensordot(weight, covariance + mean[:, None] * mean[..., None], 1)
        root = np.linalg.cholesky(np.concatenate([1.3 * covariance, 2 * square[None]]) + diffusion)
        weight = np.append((1 - WIDE_SHARE) * weight, WIDE_SHARE)
        return cls(weight, np.vstack([mean, 0 * mean[0]]), root, np.linalg.inv(root))

    def sizes(self, picks: Array, innovations: Array) -> tuple[Array, Array]:
        """The jumps that these give, and their log density."""
        kernel = (picks[:, None] > jnp.cumsum(self.weight)[:-1]).sum(1)
        sizes = jnp.asarray(self.mean)[kernel] + apply(jnp.asarray(self.root)[kernel], innovations)
        shocks = apply(self.inverse_root, sizes[:, None] - self.mean)
        heights = self.weight * jnp.diagonal(
            self.inverse_root / math.sqrt(2 * math.pi), 0, 1, 2
        ).prod(1)
        return sizes, jax.nn.logsumexp(jnp.log(heights) - (shocks**2).sum(-1) / 2, axis=1)


class Skeletons(NamedTuple):
    """For each slot: whether it holds jumps, its innovation, and its pick of a kernel."""

    jumps: Leaf
    noise: Leaf
    picks: Leaf


class Bridge(NamedTuple):
    """All of the construction that does not depend on the process.

    A node is at base + sigma @ wiggle + lever * (the total diffusion of a path that jumps).
    """

    # Per slot. `closer` is the place, among `flagged`, of its path's closing jump.
    jumps: Array
    base: Array
    wiggle: Array
    lever: Array
    closer: Array
    # Per flagged slot, padded to a fixed capacity.
    flagged: Array
    closes: Array
    remainder: Array
    quiet_time: Array
    shock: Array
    # Per path: how many increments sigma scales, and the construction's log density at unit sigma.
    scaled: Array
    log_density: Array


def build_bridge(layout: Layout, leaps: Leaps | None, now: Skeletons, capacity: int) -> Bridge:
    """The result is valid only if at most `capacity` slots are flagged."""
    layout = jax.tree.map(jnp.asarray, layout)
    jumps, path, d = jnp.asarray(now.jumps), layout.path, layout.x.shape[1]
    earlier, count = layout.running(jumps.astype(jnp.int32))
    quiet, quiet_count, jumped = layout.live & ~jumps, layout.substeps - count, count > 0
    closing, after = jumps & (earlier == count[path] - 1), (earlier == count[path]) & jumped[path]
    (flagged,) = jnp.nonzero(jumps, size=capacity, fill_value=len(jumps) - 1)

    moves = ((earlier == 0) * (1 - jumps / 2))[:, None] * layout.ahead
    moves += (after + closing / 2)[:, None] * layout.behind
    log_density = -((now.noise**2).sum(1) + d * jnp.log(2 * np.pi * layout.h)) / 2 * quiet
    if leaps is not None:
        free = (jumps & ~closing)[flagged]
        sizes, log_leap = leaps.sizes(*(jnp.asarray(a)[flagged] for a in (now.picks, now.noise)))
        moves = moves.at[flagged].add(free[:, None] * sizes)
        log_density = log_density.at[flagged].add(free * log_leap)
    (moved, whole), (walk, walked) = (
        layout.running(moves),
        layout.running(quiet[:, None] * now.noise),
    )
    remainder, spread = layout.y - layout.x - whole, jnp.maximum(quiet_count, 1)
    share = (layout.place - earlier) / spread[path]
    shock, h = walked / jnp.sqrt(spread)[:, None], layout.h[layout.first]
    # Without a jump the total is given, so its density is not part of the construction's.
    pinned = ~jumped & (layout.substeps > 0)
    total = -((shock**2).sum(1) + d * jnp.log(2 * np.pi * h * spread)) / 2
    own = path[flagged]
    return Bridge(
        jumps=jumps,
        base=layout.x[path]
        + moved
        + jnp.where(jumped[path], after, share)[:, None] * remainder[path],
        wiggle=jnp.sqrt(layout.h)[:, None] * (walk - share[:, None] * walked[path]),
        lever=jumped[path] * (share - after),
        closer=jnp.clip(jnp.cumsum(count) - 1, 0, capacity - 1)[path],
        flagged=flagged,
        closes=closing[flagged],
        remainder=remainder[own],
        quiet_time=(quiet_count * h)[own],
        shock=shock[own],
        scaled=quiet_count - pinned,
        log_density=layout.per_path(log_density) - pinned * total,
    )


def nodes(dynamics: Dynamics, layout: Layout, bridge: Bridge) -> tuple[Array, Array]:
    """The state at each slot, and for each path the log of the volume that the process gives it."""
    noise, path = noise_at(dynamics, (layout.x + layout.y) / 2), jnp.asarray(layout.path)
    states = bridge.base + noise.take(path).colour(bridge.wiggle)
    log_volume = -bridge.scaled * jnp.log(noise.inverse_volume())
    if not dynamics.has_jumps:
        return states, log_volume
    own, h = path[bridge.flagged], jnp.asarray(layout.h)[bridge.flagged]
    given = bridge.remainder, bridge.quiet_time, h, bridge.shock
    starts = jnp.asarray(layout.x)[own]
    total, narrowing = diffusion_beside_jump(dynamics, starts, noise.take(own), *given)
    states += bridge.lever[:, None] * total[bridge.closer]
    return states, log_volume.at[own].add(bridge.closes * narrowing)


def log_steps(
    dynamics: Dynamics, layout: Layout, jumps: Array, flagged: Array, states: Array
) -> Array:
    """For each slot, the log density of its sub-step and its flag."""
    here = step.local(dynamics, jnp.concatenate([states, states[-1:]]))
    h, lumped = jnp.asarray(layout.h), jnp.asarray(layout.lumped)
    start, end = step.ends_of_steps(dynamics, *here.parts(np.s_[:-1], np.s_[1:]))
    quiet = step.log_without_jumps(start, end, h)
    terms = jnp.where(layout.live & ~jumps, quiet + jnp.log1p(-lumped), 0.0)
    if not dynamics.has_jumps:
        return terms
    jumping = step.log_with_jumps(dynamics, start.take(flagged), end.take(flagged), h[flagged])
    jumping = jnp.logaddexp(jumping, quiet[flagged] + jnp.log(lumped[flagged]))
    return terms.at[flagged].add(jnp.where(jumps[flagged], jumping, 0.0))


def log_weights(dynamics: Dynamics, layout: Layout, bridge: Bridge) -> Array:
    """For each path, the log of its density under the process over that of its construction."""
    states, log_volume = nodes(dynamics, layout, bridge)
    terms = log_steps(dynamics, layout, bridge.jumps, bridge.flagged, states)
    return layout.per_path(terms) + log_volume - bridge.log_density
