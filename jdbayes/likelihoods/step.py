"""The density of one short step, in any dimension. The grid and the skeleton are built from it.

Drift, sigma and jump rate enter by the trapezoid rule, with the Jacobian that keeps the density
normalised, so that a sampler has little to gain from the discretisation.
"""

import math
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics, Rounded
from jdbayes.laws.compact import TruncatedMixture
from jdbayes.likelihoods import scalar_jumps, vector_jumps
from jdbayes.likelihoods.gap import Gap
from jdbayes.likelihoods.noise import noise_at, with_slopes
from jdbayes.matrices import determinant
from jdbayes.numerics import TINY

# Gauss-Legendre nodes for the time of a lone jump, as fractions of the step.
JUMP_TIMES = (0.5 - 0.5 / math.sqrt(3), 0.5 + 0.5 / math.sqrt(3))


class Local(NamedTuple):
    """The coefficients at some states, with derivatives along a last axis."""

    state: Array
    drift: Array
    drift_slope: Array
    rate: Array
    rate_slope: Array
    noise: Any

    def take(self, index: Any) -> "Local":
        *arrays, noise = self
        return Local._make([*(field[index] for field in arrays), noise.take(index)])

    def parts(self, *indices: slice) -> list["Local"]:
        """Fused with what follows, the slices' gradients would not be vectorised."""
        return jax.lax.optimization_barrier([self.take(index) for index in indices])

    def in_units(self, origin: Array, unit: Array, time: Array | float) -> "Local":
        """Of a scalar process, with the state counted from `origin`."""
        factor, slope = self.noise.factor * time**0.5 / unit, self.noise.slope * time**0.5
        drift = self.drift * time / unit, self.drift_slope * time
        rate = self.rate * time, self.rate_slope * time * unit
        noise = self.noise._replace(factor=factor, slope=slope)
        return Local((self.state - origin) / unit, *drift, *rate, noise)


def local(dynamics: Dynamics, states: Array) -> Local:
    drift, rate = with_slopes(dynamics.drift_at, states), with_slopes(dynamics.rate_at, states)
    return Local(states, *drift, *rate, noise_at(dynamics, states))


def ends_of_steps(dynamics: Dynamics, start: Local, end: Local) -> tuple[Local, Local]:
    """As they are; but under the left-point rule, the coefficients keep their starting values."""
    if not dynamics.left_point:
        return start, end
    slopes = {"drift_slope": 0 * start.drift_slope, "rate_slope": 0 * start.rate_slope}
    start = start._replace(**slopes, noise=start.noise._replace(slope=0 * start.noise.slope))
    return start, start._replace(state=end.state)


def _local_over(dynamics: Dynamics, states: Array, spans: Array) -> Local:
    """Where each state belongs to a whole step of its own length, over which rounding is spread."""
    if not isinstance(dynamics, Rounded) or states.shape[1] > 1:
        return local(dynamics, states)
    here = jax.vmap(lambda state, span: local(dynamics.over(span), state[None]))(states, spans)
    here = jax.tree.map(lambda field: field[:, 0], here)
    return here._replace(noise=here.noise._replace(root=np.eye(1), inverse_root=np.eye(1)))


def _volume_change(contraction: Array) -> Array:
    """det(I - contraction), kept smoothly above zero where the step is far too long."""
    volume = determinant(jnp.eye(contraction.shape[-1], dtype=contraction.dtype) - contraction)
    return (volume + jnp.sqrt(volume**2 + 1e-3)) / (1 + math.sqrt(1 + 1e-3))


def diffusion_parts(start: Local, end: Local, h: Array) -> tuple[Array, Array]:
    """The density of a step without jumps is factor * exp(exponent): return both."""
    noise, h, d = start.noise.midway(end.noise), jnp.asarray(h), start.state.shape[-1]
    velocity = (start.drift + end.drift - start.noise.self_advection()) / 2
    shock = noise.whiten(end.state - start.state - h[..., None] * velocity)
    contraction = (h[..., None, None] * end.drift_slope + end.noise.stretch(shock)) / 2
    height = noise.inverse_volume() * jnp.sqrt(1 / (2 * math.pi * h)) ** d
    return (shock**2).sum(-1) * (-0.5 / h), height * _volume_change(contraction)


def log_without_jumps(start: Local, end: Local, h: Array) -> Array:
    """Log of the joint density of reaching `end` and not jumping."""
    exponent, factor = diffusion_parts(start, end, h)
    return exponent + jnp.log(factor) - h * (start.rate + end.rate) / 2


def log_with_jumps(
    dynamics: Dynamics,
    start: Local,
    end: Local,
    h: Array,
    several: Array | float = 1.0,
    precision: type = float,
) -> Array:
    """Log of the joint density of reaching `end` and jumping, with times and sizes summed out.

    There is no limit to their number. The density of more than one is weighted by `several`.
    """
    count = h * (start.rate + end.rate) / 2
    # A path that is about to jump has more likely strayed toward a higher rate.
    climb = start.noise.colour_transposed(start.rate_slope / (start.rate + 1e-100)[:, None])
    approach = start.drift + start.noise.colour(climb / (1 + h * (climb**2).sum(1))[:, None])

    def at_time(time: float, chance: Array | float) -> Gap:
        before, after = time * h, (1 - time) * h
        return Gap(
            chance * h * start.rate * _volume_change(after[:, None, None] * end.drift_slope),
            end.state - start.state - before[:, None] * approach - after[:, None] * end.drift,
            before * start.noise.factor**2 + after * end.noise.factor**2,
        )

    lone = [at_time(time, jnp.exp(-count) / len(JUMP_TIMES)) for time in JUMP_TIMES]
    midway = at_time(0.5, several)
    noise, law = start.noise.midway(end.noise), dynamics.sizes
    if has_edges := isinstance(law, TruncatedMixture) and dynamics.jump is None:
        widths = (noise.roots()[0] ** 2).sum(-1)  # such a law comes only with diagonal noise
        weight, move, variance = jax.tree.map(lambda *parts: jnp.stack(parts), *lone)
        blurred = jax.vmap(law.log_blurred)(move, variance[..., None] * widths)
        exact = jnp.log(weight + TINY) + blurred
        lone = []
    if start.state.shape[1] == 1:
        rest = scalar_jumps.log_sum(dynamics, start.state, lone, midway, count, precision)
    else:
        rest = vector_jumps.log_sum(dynamics, start.state, noise, lone, midway, count)
    return reduce(jnp.logaddexp, exact, rest) if has_edges else rest


def log_terms(
    dynamics: Dynamics,
    x: Array,
    y: Array,
    dt: Array | float,
    several: Array | float = 1.0,
    precision: type = float,
) -> tuple[Array, Array]:
    """log p(x, y) over one step, and the part of it without a jump, for states (n, d)."""
    h = jnp.broadcast_to(dt, len(x))
    lattice_mass = jax.vmap(dynamics.log_lattice_mass)(x, h)
    if density := dynamics.exact_density():
        whole, quiet = density(x[:, 0], y[:, 0], h)
        return whole - lattice_mass, quiet - lattice_mass
    both = _local_over(dynamics, jnp.concatenate([x, y]), jnp.tile(h, 2))
    start, end = ends_of_steps(dynamics, *both.parts(np.s_[: len(x)], np.s_[len(x) :]))
    quiet = log_without_jumps(start, end, h) - lattice_mass
    if not dynamics.has_jumps:
        return quiet, quiet
    jumping = log_with_jumps(dynamics, start, end, h, several, precision)
    return jnp.logaddexp(quiet, jumping), quiet
