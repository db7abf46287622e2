"""What a fit evaluates at each draw. States and sizes have shape (point, d)."""

import jax
import jax.numpy as jnp
from jax import Array

from jdbayes.dynamics import Dynamics, Scaled
from jdbayes.laws import NormalMixture, ScaledLaw
from jdbayes.posterior.report import rates_above
from jdbayes.posterior.target import Space

SCALE_BINS = 8


def drift(space: Space, theta: Array, x: Array) -> Array:
    return jax.vmap(space.process(theta).drift_at)(x)


def sigma(space: Space, theta: Array, x: Array) -> Array:
    matrices = jax.vmap(space.process(theta).sigma_at)(x)
    return matrices if x.shape[1] == 1 else jnp.linalg.cholesky(matrices @ matrices.mT)


def _binned(dynamics: Dynamics, z: Array, x: Array, occupancy: Array) -> Array:
    """The states differ only in a rate and a scale, so a few bins of the scale stand for them."""
    scale, rate = jax.vmap(dynamics.sizes.factor)(x), occupancy * jax.vmap(dynamics.rate_at)(x)
    scale, rate = (part.reshape(SCALE_BINS, -1) for part in jax.lax.sort_key_val(scale, rate))
    scale = jnp.average(scale, 1, rate + 1e-300)
    return rate.sum(1) @ jax.vmap(lambda one: ScaledLaw(dynamics.sizes.base, one).density(z))(scale)


def levy_density(space: Space, theta: Array, z: Array, x: Array, occupancy: Array | None) -> Array:
    """By size and state, or averaged over the states."""
    dynamics = space.process(theta)
    if occupancy is not None and isinstance(dynamics.sizes, Scaled):
        return _binned(dynamics, z, x, occupancy)

    def at(state: Array) -> Array:
        if not dynamics.has_jumps:
            return jnp.zeros(len(z))
        return dynamics.rate_at(state) * dynamics.sizes_at(state).density(z)

    values = jax.vmap(at, out_axes=1)(x)
    return values if occupancy is None else values @ occupancy


def jump_rate(
    space: Space,
    theta: Array,
    above: Array,
    x: Array,
    occupancy: Array | None,
    metric: Array | None,
) -> Array:
    """By size and state, or averaged over the states."""
    values = rates_above(space.process(theta), x, above[:, 0], metric)
    return values if occupancy is None else values @ occupancy


def plane_levy_density(space: Space, theta: Array, z: Array, state: Array, plane: Array) -> Array:
    """At one state, for the two coordinates in `plane`, with the others integrated out."""
    dynamics = space.process(theta)
    if not dynamics.has_jumps:
        return jnp.zeros(len(z))
    weight, mean, covariance = dynamics.mixture_at(state).signed()
    marginal = NormalMixture(weight, mean[:, plane], covariance[:, plane][:, :, plane])
    return dynamics.rate_at(state) * marginal.density(z)
