"""The density of one short step, in any dimension. The grid and the skeleton are built from it.

Drift and sigma enter by the trapezoid rule, whose Jacobian keeps the density normalised, so a
sampler cannot gain from the discretisation. Jump rate and sizes are those at the step's start.
"""

import math
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jdbayes.dynamics import Dynamics, NormalMixture, normal_parts
from jdbayes.numerics import TINY, apply, eliminate, gram

# Gauss-Legendre nodes for the time of a lone jump, as fractions of the step.
JUMP_TIMES = (0.5 - 0.5 / math.sqrt(3), 0.5 + 0.5 / math.sqrt(3))


class Local(NamedTuple):
    """Drift and sigma at a state, with derivatives along a last axis. Leading axes are batches."""

    state: Array
    drift: Array
    drift_slope: Array
    sigma: Array
    sigma_slope: Array

    def take(self, index: Any) -> "Local":
        return Local(*(field[index] for field in self))


def local(dynamics: Dynamics, states: Array) -> Local:
    def twice(state: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        values = dynamics.drift_at(state), dynamics.sigma_at(state)
        return values, values

    (drift_slope, sigma_slope), (drift, sigma) = jax.vmap(jax.jacfwd(twice, has_aux=True))(states)
    return Local(states, drift, drift_slope, sigma, sigma_slope)


def _volume_change(contraction: Array) -> Array:
    """det(I - contraction), kept smoothly above zero where the step is far too long."""
    _, pivots = eliminate(jnp.eye(contraction.shape[-1]) - contraction, contraction[..., 0])
    softened = ((p + jnp.sqrt(p**2 + 1e-3)) / (1 + math.sqrt(1 + 1e-3)) for p in pivots)
    return math.prod(softened)  # type: ignore[return-value]


def diffusion_parts(start: Local, end: Local, h: Array) -> tuple[Array, Array]:
    """The density of a step without jumps is factor * exp(exponent): return both."""
    sigma, h = (start.sigma + end.sigma) / 2, jnp.asarray(h)[..., None]
    stratonovich = (start.sigma_slope * start.sigma.mT[..., None, :, :]).sum((-1, -2))
    residual = end.state - start.state - h * (start.drift + end.drift - stratonovich) / 2
    exponent, factor = normal_parts(residual, h[..., None] * gram(sigma))
    noise = apply(sigma.mT, eliminate(gram(sigma), residual)[0])
    stretch = apply(end.sigma_slope.mT, noise[..., None, :])
    return exponent, factor * _volume_change((h[..., None] * end.drift_slope + stretch) / 2)


def log_without_jumps(dynamics: Dynamics, start: Local, end: Local, h: Array) -> Array:
    """Log of the joint density of reaching `end` and not jumping."""
    exponent, factor = diffusion_parts(start, end, h)
    return exponent + jnp.log(factor) - h * jax.vmap(dynamics.rate_at)(start.state)


def log_with_jumps(dynamics: Dynamics, start: Local, end: Local, h: Array) -> Array:
    """Log of the joint density of reaching `end` and jumping, with times and sizes summed out.

    Lone jumps are exact. A pair is one kernel plus a partner no later in the list: the partners in
    even places are merged by their moments, and so are those in odd places, which in the prior's
    ladder are the two signs. Pairs are stretched to stand for longer runs too.
    """
    sizes = jax.vmap(dynamics.mixture_at)(start.state)
    count = jax.vmap(dynamics.rate_at)(start.state) * h
    # The closed form cancels for rare jumps, where its series is exact enough.
    series = count**2 / 2 * (1 - 2 * count / 3 + count**2 / 4)
    several = jnp.where(count < 1e-3, series, -jnp.expm1(-count) - count * jnp.exp(-count))
    stretch = (1 + count / 6 + count**2 / (36 + 3 * count))[:, None]  # close to E[N | N > 1] / 2
    root = jnp.sqrt(stretch)
    shift = (stretch - root) * (sizes.weight[..., None] * sizes.mean).sum(1)

    def at_time(time: float, chance: Array) -> NormalMixture:
        """What remains of the move for jumps at this time to explain, and the noise in that."""
        before, after = time * h[:, None], (1 - time) * h[:, None]
        return NormalMixture(
            chance * _volume_change(after[..., None] * end.drift_slope),
            end.state - start.state - before * start.drift - after * end.drift,
            before[..., None] * gram(start.sigma) + after[..., None] * gram(end.sigma),
        )

    lone = [at_time(time, count * jnp.exp(-count) / len(JUMP_TIMES)) for time in JUMP_TIMES]
    midway = at_time(0.5, several)

    def add_kernel(carry: tuple, kernel: NormalMixture) -> tuple[tuple, None]:
        top, total, same, other = carry
        mean, covariance = root * kernel.mean + shift, stretch[..., None] * kernel.covariance
        own = kernel.weight[:, None]
        moments = own, own * mean, own[..., None] * (covariance + gram(mean[..., None]))
        terms = [(gap, kernel) for gap in lone]
        for weight, first, second in (jax.tree.map(jnp.add, same, moments), other):
            share = 1 / (weight + 1e-100)
            spread = second * share[..., None] - gram((first * share)[..., None])
            pair = NormalMixture((own * weight)[:, 0], mean + first * share, covariance + spread)
            terms.append((midway, pair))
        parts = [normal_parts(g.mean - j.mean, g.covariance + j.covariance) for g, j in terms]
        new_top = jax.lax.stop_gradient(reduce(jnp.maximum, (e for e, _ in parts), top))
        total *= jnp.exp(top - new_top)
        for (gap, jumps), (exponent, factor) in zip(terms, parts, strict=True):
            total += gap.weight * jumps.weight * factor * jnp.exp(exponent - new_top)
        return (new_top, total, other, jax.tree.map(lambda s, m: s + 2 * m, same, moments)), None

    none = 0 * stretch, 0 * shift, 0 * midway.covariance
    kernels = jax.tree.map(lambda field: jnp.moveaxis(field, 1, 0), sizes)
    begin = jnp.full_like(count, -1e300), jnp.zeros_like(count), none, none
    # One kernel at a time keeps every array in cache and every operation elementwise.
    top, total = jax.lax.scan(jax.checkpoint(add_kernel, prevent_cse=False), begin, kernels)[0][:2]
    return top + jnp.log(total + TINY)


def log_terms(dynamics: Dynamics, x: Array, y: Array, dt: float) -> tuple[Array, Array]:
    """log p(x, y) over one step, and the part of it without a jump, for states (n, d)."""
    both, h = local(dynamics, jnp.concatenate([x, y])), jnp.full(len(x), dt)
    start, end = both.take(slice(len(x))), both.take(slice(len(x), None))
    quiet = log_without_jumps(dynamics, start, end, h)
    if not dynamics.has_jumps:
        return quiet, quiet
    return jnp.logaddexp(quiet, log_with_jumps(dynamics, start, end, h)), quiet
