"""Exact transition densities of the classical models.

Each takes the parameters; then arrays of starts, ends and steps; and a factor on sigma for each,
which stands for rounding. It returns log p, and the part of it without a jump.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln, logsumexp
from jax.scipy.stats import norm
from scipy.special import roots_sh_legendre

MERTON_TERMS = 40
# The sum over jumps of one sign is cut at KOU_TERMS, which is ample up to KOU_MOST_JUMPS a step.
KOU_TERMS, KOU_MOST_JUMPS = 14, 3.0
KOU_NODES = roots_sh_legendre(20)
ORDERS_UP = 8


def ornstein_uhlenbeck(
    kappa: Array, theta: Array, sigma: Array, x: Array, y: Array, h: Array, wider: Array
) -> tuple[Array, Array]:
    sd = wider * sigma * jnp.sqrt(-jnp.expm1(-2 * kappa * h) / (2 * kappa))
    return 2 * (norm.logpdf(y - x, (x - theta) * jnp.expm1(-kappa * h), sd),)


def _log_scaled_bessel(order: Array, z: Array) -> Array:
    """log(exp(-z) I(order, z)): Debye's expansion at a higher order, and the recurrence down."""

    def debye(nu: Array) -> Array:
        r = jnp.hypot(nu, z)
        p = (nu / r) ** 2
        second, third = 81 + p * (385 * p - 462), 30375 - p * (369603 - p * (765765 - 425425 * p))
        series = ((3 - 5 * p) / 24 + (second / 1152 + third / 414720 / r) / r) / r
        exponent = nu**2 / (r + z) - nu * jnp.arcsinh(nu / z)
        return exponent + jnp.log1p(series) - jnp.log(2 * math.pi * r) / 2

    top = order + ORDERS_UP
    value = debye(top)
    above = jnp.exp(debye(top + 1) - value)
    for down in range(ORDERS_UP):
        below = above + 2 * (top - down) / z
        value, above = value + jnp.log(below), 1 / below
    return value


def cir(
    kappa: Array, theta: Array, sigma: Array, x: Array, y: Array, h: Array, wider: Array
) -> tuple[Array, Array]:
    """A noncentral chi-square."""
    stiffness, inside = 2 * kappa / (wider * sigma) ** 2, (x > 0) & (y > 0)
    c, order = stiffness / -jnp.expm1(-kappa * h), stiffness * theta - 1
    x, y = jnp.where(inside, x, theta), jnp.where(inside, y, theta)
    u, v = jnp.sqrt(c * x) * jnp.exp(-jnp.minimum(kappa * h, 200) / 2), jnp.sqrt(c * y)
    value = (
        jnp.log(c) - (u - v) ** 2 + order * jnp.log(v / u) + _log_scaled_bessel(order, 2 * u * v)
    )
    return 2 * (jnp.where(inside, value, -jnp.inf),)


def merton(
    mu: Array,
    sigma: Array,
    jump_rate: Array,
    jump_mean: Array,
    jump_sd: Array,
    x: Array,
    y: Array,
    h: Array,
    wider: Array,
) -> tuple[Array, Array]:
    """The Poisson series, over a window of counts that is thinned where it is wide."""
    count, move, variance = jump_rate * h, y - x - mu * h, (wider * sigma) ** 2 * h
    stride = jnp.ceil(jnp.sqrt(count) / 3)
    first = jnp.floor(jnp.maximum(count - 0.45 * MERTON_TERMS * stride, 0))
    k = jax.lax.stop_gradient(first + stride * np.arange(MERTON_TERMS)[:, None])
    chance = k * jnp.log(count) - count - gammaln(k + 1) + jnp.log(stride)
    whole = logsumexp(
        chance + norm.logpdf(move, k * jump_mean, jnp.sqrt(variance + k * jump_sd**2)), 0
    )
    return whole, norm.logpdf(move, 0, jnp.sqrt(variance)) - count


def _net_jump(
    move: Array, sd: Array, own: Array, other: Array, eta: Array, other_eta: Array
) -> Array:
    """The log density of a move with a positive sum of jumps, but for the factor exp(-count).

    Exponential jumps have no memory, so that sum is one of k upward jumps, for some k.
    """
    alpha = eta / (eta + other_eta)
    g = other * (1 - alpha)
    orders = jnp.arange(1.0, KOU_TERMS + 1)

    def undo(last: tuple[Array, Array], m: Array) -> tuple[tuple[Array, Array], Array]:
        """The relative chance that downward jumps undo m upward ones, from that of fewer."""
        return (last[1], alpha * ((2 * m - 2 + g) * last[1] - alpha * (m - 2) * last[0]) / m), last[
            1
        ]

    undone = jax.lax.scan(undo, (0 * g, 1 + 0 * g), orders)[1]
    made = jnp.exp(orders[:, None] * jnp.log(own) - gammaln(orders + 1)[:, None])
    made = jnp.vstack([made, 0 * made])
    # Completing the square leaves a polynomial under a normal density, cut at zero.
    centre = move / sd - eta * sd
    cut = jnp.minimum(centre, 0)
    low, high = jax.lax.stop_gradient((jnp.maximum(centre - 6, 0), centre + jnp.hypot(cut, 6)))
    t = low + (high - low) * KOU_NODES[0][:, None]
    size = eta * sd * t

    def horner(polynomial: Array, k: Array) -> tuple[Array, None]:
        weight = (jax.lax.dynamic_slice_in_dim(made, k - 1, KOU_TERMS) * undone).sum(0)
        return weight + polynomial * size / k, None

    polynomial = jax.lax.scan(horner, 0 * t, jnp.arange(KOU_TERMS, 0, -1))[0]
    integral = (high - low) * (
        KOU_NODES[1] @ (polynomial * jnp.exp((cut**2 - (t - centre) ** 2) / 2))
    )
    exponent = g + (eta * sd) ** 2 / 2 - eta * move - cut**2 / 2
    return exponent + jnp.log(eta * integral / math.sqrt(2 * math.pi))


def kou(
    mu: Array,
    sigma: Array,
    jump_rate: Array,
    p_up: Array,
    eta_up: Array,
    eta_down: Array,
    x: Array,
    y: Array,
    h: Array,
    wider: Array,
) -> tuple[Array, Array]:
    count, move, sd = jump_rate * h, y - x - mu * h, wider * sigma * jnp.sqrt(h)
    up, down, diffusion = count * p_up, count * (1 - p_up), norm.logpdf(move, 0, sd)
    terms = (
        diffusion,
        _net_jump(move, sd, up, down, eta_up, eta_down),
        _net_jump(-move, sd, down, up, eta_down, eta_up),
    )
    return logsumexp(jnp.stack(terms), 0) - count, diffusion - count
