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

from jdbayes.batching import on_accelerator
from jdbayes.dynamics import Dynamics
from jdbayes.laws import NormalMixture
from jdbayes.likelihoods import step
from jdbayes.likelihoods.layout import Layout
from jdbayes.likelihoods.noise import ScaledNoise, noise_at
from jdbayes.likelihoods.vector_jumps import diffusion_beside_jump
from jdbayes.matrices import apply
from jdbayes.numerics import Floats, Leaf

WIDE_SHARE = 0.1
# The most that a bridge follows of the change in log sigma over one diffusive step.
STEEPEST = 0.7
# Paths with more values than this are weighed in blocks of so many sub-steps.
MOST_AT_ONCE, BLOCK = 36_000, 1024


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

    # Per slot. `closer` is the place, among `flagged`, of its path's closing jump. `side`
    # counts on through a second such list after that jump, and past both in a path with none.
    jumps: Array
    base: Array
    wiggle: Array
    bent_span: Array
    lever: Array
    closer: Array
    side: Array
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
    own, closer = path[flagged], jnp.clip(jnp.cumsum(count) - 1, 0, capacity - 1)[path]
    return Bridge(
        jumps=jumps,
        base=layout.x[path]
        + moved
        + jnp.where(jumped[path], after, share)[:, None] * remainder[path],
        wiggle=jnp.sqrt(layout.h)[:, None] * (walk - share[:, None] * walked[path]),
        bent_span=(layout.live & (layout.place > 0) & ~jumped[path]) * (h * layout.substeps)[path],
        lever=jumped[path] * (share - after),
        closer=closer,
        side=jnp.where(jumped[path], closer + capacity * after, 2 * capacity),
        flagged=flagged,
        closes=closing[flagged],
        remainder=remainder[own],
        quiet_time=(quiet_count * h)[own],
        shock=shock[own],
        scaled=quiet_count - pinned,
        log_density=layout.per_path(log_density) - pinned * total,
    )


def _bent(noise: ScaledNoise, offset: Array, wiggle: Array, span: Array) -> tuple[Array, Array]:
    """Wiggles whose increments follow sigma's slope, for nodes so far from where that was taken,
    and the log of the volume that each gains.

    A Moebius map stretches every direction alike, as the factor of sigma does. The slope is capped
    to keep the map's pole out of reach within the `span`.
    """
    slope = (span > 0)[:, None] * apply(noise.root.T, noise.slope)
    slope *= jax.lax.rsqrt(1 + (slope**2).sum(1) * span / STEEPEST**2)[:, None]
    log_scale = (slope * noise.whiten(offset)).sum(1)
    log_scale *= jax.lax.rsqrt(1 + log_scale**2)
    square = (wiggle**2).sum(1)
    log_scale -= jnp.log1p((slope**2).sum(1) * square / 4 - (slope * wiggle).sum(1))
    bent = jnp.exp(log_scale)[:, None] * (wiggle - slope * square[:, None] / 2)
    return bent, wiggle.shape[1] * log_scale


def nodes(dynamics: Dynamics, layout: Layout, bridge: Bridge) -> tuple[Array, Array]:
    """The state at each slot, and for each path the log of the volume that the process gives it.

    Increments of one size all along a path would give weights whose variance grows with the number
    of sub-steps wherever sigma varies. So a path without jumps is bent, and on each side of a
    closing jump the noise is that of the path's end there.
    """
    x, y, path = map(jnp.asarray, (layout.x, layout.y, layout.path))
    middle, own = (x + y) / 2, path[bridge.flagged]
    everywhere = noise_at(dynamics, jnp.concatenate([middle, x[own], y[own]]))
    noise = everywhere.take(np.s_[: len(x)])
    log_volume = -bridge.scaled * jnp.log(noise.inverse_volume())
    wiggle, stretch = bridge.wiggle, jnp.zeros(len(path))
    if isinstance(by_slot := noise.take(path), ScaledNoise):
        wiggle, stretch = _bent(by_slot, bridge.base - middle[path], wiggle, bridge.bent_span)
    stray = by_slot.colour(wiggle)
    if dynamics.has_jumps:
        h = jnp.asarray(layout.h)[bridge.flagged]
        given = bridge.remainder, bridge.quiet_time, h, bridge.shock
        total, narrowing = diffusion_beside_jump(dynamics, x[own], noise.take(own), *given)
        log_volume = log_volume.at[own].add(bridge.closes * narrowing)
        ratios = jnp.abs(everywhere.factor[len(x) :].reshape(2, -1) / noise.factor[own])
        logs = jnp.append(jnp.log(ratios), 0.0)[bridge.side]
        stray = jnp.exp(logs)[:, None] * (stray + bridge.lever[:, None] * total[bridge.closer])
        stretch += x.shape[1] * logs * (layout.live & ~bridge.jumps)
    return bridge.base + stray, log_volume + layout.per_path(stretch)


def _quiet_steps(dynamics: Dynamics, states: Array, h: Array) -> tuple[Array, tuple]:
    """From each state to the next: the log density without a jump, and the coefficients."""
    here = step.local(dynamics, states)
    ends = step.ends_of_steps(dynamics, *here.parts(np.s_[:-1], np.s_[1:]))
    return step.log_without_jumps(*ends, h), ends


def _quiet_steps_in_blocks(
    dynamics: Dynamics, states: Array, h: Array, flagged: Array
) -> tuple[Array, tuple]:
    """As `_quiet_steps` at the `flagged` slots alone, with arrays that stay in a CPU's cache."""
    slots = np.arange(0, len(h), BLOCK)[:, None] + np.arange(BLOCK + 1)
    blocks = states[slots.clip(max=len(h))], h[slots[:, :-1].clip(max=len(h) - 1)]
    one = jax.checkpoint(lambda own: _quiet_steps(dynamics, *own)[0], prevent_cse=False)
    both = step.local(dynamics, states[jnp.append(flagged, flagged + 1)])
    ends = both.parts(np.s_[: len(flagged)], np.s_[len(flagged) :])
    return jax.lax.map(one, blocks).ravel()[: len(h)], step.ends_of_steps(dynamics, *ends)


def log_steps(
    dynamics: Dynamics, layout: Layout, jumps: Array, flagged: Array, states: Array
) -> Array:
    """For each slot, the log density of its sub-step and its flag."""
    h, lumped = jnp.asarray(layout.h), jnp.asarray(layout.lumped)
    states = jnp.concatenate([states, states[-1:]])
    if states.size > MOST_AT_ONCE and not on_accelerator():
        quiet, (start, end) = _quiet_steps_in_blocks(dynamics, states, h, flagged)
    else:
        quiet, ends = _quiet_steps(dynamics, states, h)
        start, end = (own.take(flagged) for own in ends)
    terms = jnp.where(layout.live & ~jumps, quiet + jnp.log1p(-lumped), 0.0)
    if not dynamics.has_jumps:
        return terms
    jumping = step.log_with_jumps(dynamics, start, end, h[flagged])
    jumping = jnp.logaddexp(jumping, quiet[flagged] + jnp.log(lumped[flagged]))
    return terms.at[flagged].add(jnp.where(jumps[flagged], jumping, 0.0))


def log_weights(dynamics: Dynamics, layout: Layout, bridge: Bridge) -> Array:
    """For each path, the log of its density under the process over that of its construction."""
    states, log_volume = nodes(dynamics, layout, bridge)
    terms = log_steps(dynamics, layout, bridge.jumps, bridge.flagged, states)
    return layout.per_path(terms) + log_volume - bridge.log_density
