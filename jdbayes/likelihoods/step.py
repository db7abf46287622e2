"""The density of one short step, in any dimension. The grid and the skeleton are built from it.

Drift, sigma and jump rate enter by the trapezoid rule, with the Jacobian that keeps the density
normalised, so that a sampler has little to gain from the discretisation.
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
    """The coefficients at some states, with derivatives along a last axis."""

    state: Array
    drift: Array
    sigma: Array
    rate: Array
    drift_slope: Array
    sigma_slope: Array
    rate_slope: Array

    def take(self, index: Any) -> "Local":
        return Local(*(field[index] for field in self))


def local(dynamics: Dynamics, states: Array) -> Local:
    def twice(state: Array) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        values = dynamics.drift_at(state), dynamics.sigma_at(state), dynamics.rate_at(state)
        return values, values

    slopes, values = jax.vmap(jax.jacfwd(twice, has_aux=True))(states)
    return Local(states, *values, *slopes)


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


def log_without_jumps(start: Local, end: Local, h: Array) -> Array:
    """Log of the joint density of reaching `end` and not jumping."""
    exponent, factor = diffusion_parts(start, end, h)
    return exponent + jnp.log(factor) - h * (start.rate + end.rate) / 2


def _joined(
    kernel: NormalMixture, moments: tuple[Array, ...], weight: Array, count: Array
) -> NormalMixture:
    """A kernel plus `count` jumps from a measure with these moments of order 0, 1 and 2."""
    share = 1 / (moments[0] + 1e-100)
    mean = moments[1] * share
    spread = moments[2] * share[..., None] - gram(mean[..., None])
    return NormalMixture(
        kernel.weight * weight[:, 0],
        kernel.mean + count * mean,
        kernel.covariance + count[..., None] * spread,
    )


def log_with_jumps(dynamics: Dynamics, start: Local, end: Local, h: Array) -> Array:
    """Log of the joint density of reaching `end` and jumping, with times and sizes summed out.

    Jumps are sorted by the last kernel in the list that they use. It comes alone, which is exact;
    with one earlier partner; or with several. Partners are merged by their moments, a single one
    separately for even and odd places, which in the prior's ladder are the two signs.
    """
    count = (h * (start.rate + end.rate) / 2)[:, None]
    none_else = jnp.exp(-count)
    # A path that is about to jump has more likely strayed toward a higher rate.
    climb = start.rate_slope / (start.rate + 1e-100)[:, None]
    approach = start.drift + apply(
        gram(start.sigma),
        climb / (1 + h[:, None] * (apply(start.sigma.mT, climb) ** 2).sum(1, keepdims=True)),
    )

    def at_time(time: float, chance: Array | float) -> NormalMixture:
        """What remains of the move for jumps at this time to explain, and the noise in that."""
        before, after = time * h[:, None], (1 - time) * h[:, None]
        return NormalMixture(
            chance * h * start.rate * _volume_change(after[..., None] * end.drift_slope),
            end.state - start.state - before * approach - after * end.drift,
            before[..., None] * gram(start.sigma) + after[..., None] * gram(end.sigma),
        )

    lone = [at_time(time, none_else[:, 0] / len(JUMP_TIMES)) for time in JUMP_TIMES]
    midway = at_time(0.5, 1.0)

    def add_kernel(carry: tuple, kernel: NormalMixture) -> tuple[tuple, None]:
        top, total, same, other = carry
        own = count * kernel.weight[:, None]
        square = kernel.covariance + gram(kernel.mean[..., None])
        half = own / 2, own / 2 * kernel.mean, own[..., None] / 2 * square
        same = jax.tree.map(jnp.add, same, half)  # a kernel is its own partner in one order only
        both = jax.tree.map(jnp.add, same, other)
        partners = both[0]
        several = jnp.exp(partners - count) * (1 + own**2 / 24) - none_else * (1 + partners)
        how_many = 2 + partners / 3 + partners**2 / (18 + 1.5 * partners)  # near E[N | N > 1]
        terms = [(gap, kernel) for gap in lone]
        terms += [
            (midway, _joined(kernel, m, none_else * m[0], jnp.ones(1))) for m in (same, other)
        ]
        terms += [(midway, _joined(kernel, both, jnp.maximum(several, 0), how_many))]
        parts = [normal_parts(g.mean - j.mean, g.covariance + j.covariance) for g, j in terms]
        new_top = jax.lax.stop_gradient(reduce(jnp.maximum, (e for e, _ in parts), top))
        total *= jnp.exp(top - new_top)
        for (gap, jumps), (exponent, factor) in zip(terms, parts, strict=True):
            total += gap.weight * jumps.weight * factor * jnp.exp(exponent - new_top)
        return (new_top, total, other, jax.tree.map(jnp.add, same, half)), None

    nothing = jax.tree.map(jnp.zeros_like, (count, midway.mean, midway.covariance))
    begin = jnp.full_like(h, -1e300), jnp.zeros_like(h), nothing, nothing
    kernels = jax.vmap(dynamics.mixture_at, out_axes=1)(start.state)
    # One kernel at a time keeps every array in cache and every operation elementwise.
    top, total = jax.lax.scan(jax.checkpoint(add_kernel, prevent_cse=False), begin, kernels)[0][:2]
    return top + jnp.log(total + TINY)


def log_terms(dynamics: Dynamics, x: Array, y: Array, dt: float) -> tuple[Array, Array]:
    """log p(x, y) over one step, and the part of it without a jump, for states (n, d)."""
    both, h = local(dynamics, jnp.concatenate([x, y])), jnp.full(len(x), dt)
    start, end = both.take(slice(len(x))), both.take(slice(len(x), None))
    quiet = log_without_jumps(start, end, h)
    if not dynamics.has_jumps:
        return quiet, quiet
    return jnp.logaddexp(quiet, log_with_jumps(dynamics, start, end, h)), quiet
