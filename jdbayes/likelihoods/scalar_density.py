"""Transition densities at any scalar points, for one process or many posterior draws.

The scheme is refined until it agrees with the next finer one.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.interpolate import CubicSpline

from jdbayes.likelihoods.axis import Axis
from jdbayes.likelihoods.grid import UNDERFLOW, Matrix, nodes_needed
from jdbayes.likelihoods.stencil import Stencil
from jdbayes.likelihoods.survey import Source, closed_form_terms
from jdbayes.numerics import Floats, Leaf, over_draws, round_up

MOST_NODES = 2048
LONGEST_AXIS = 300
PROBES = 257
CELLS_AT_ONCE = 2**23


class Profile(NamedTuple):
    """Along some states: the diffusive step, how far jumps carry in a step, and the drift."""

    step: Leaf
    jumps: Leaf
    drift: Leaf
    closed_form: Leaf


def _profile(source: Source, theta: Array, states: Array, dt: float) -> Profile:
    dynamics = source.dynamics(theta)

    def at(x: Array) -> Profile:
        count = dynamics.rate_at(x) * dt
        square = dynamics.sizes_at(x).mean_square()[0] if dynamics.has_jumps else 0.0
        carry = jnp.where(count >= 0, jnp.sqrt(square * jnp.maximum(count, 1)), jnp.nan)
        step_size = jnp.abs(dynamics.sigma_at(x)[0, 0]) * jnp.sqrt(dt)
        return Profile(step_size, carry, dynamics.drift_at(x)[0], dynamics.is_normal_mixture(x))

    return jax.vmap(at)(states[:, None])


def profile(source: Source, theta: Floats, states: Floats, dt: float) -> Profile:
    return over_draws(_profile, source, theta, states, dt, batch=1)


def fitted_axis(
    source: Source, theta: Floats, low: float, high: float, dt: float, margin: float
) -> Axis:
    """An axis in the process's steps, over [low, high] and as much margin as it is defined on."""
    states = np.linspace(low - margin, high + margin, PROBES)
    seen, inside = profile(source, theta, states, dt), (states >= low) & (states <= high)
    inside[PROBES // 2] = True
    valid = np.isfinite(seen.drift + seen.jumps) & (seen.step > np.nanmin(seen.step[inside]) / 5)
    if not valid[inside].all():
        raise ValueError(
            f"The process is not defined at {states[inside & ~valid][0]:g}: its coefficients "
            "must be finite there, with sigma positive and the rate not negative."
        )
    broken = np.cumsum(~valid)
    keep = valid & (broken == broken[PROBES // 2])
    log_step = CubicSpline(states[keep], np.log(seen.step[keep]))
    return Axis(
        min(states[keep][0], low), max(states[keep][-1], high), lambda x: np.exp(log_step(x))
    )


def _whole_table(source: Source, theta: Array, matrix: Matrix) -> Array:
    return matrix.log_table(source.dynamics(theta))


def _quiet_table(source: Source, theta: Array, matrix: Matrix) -> Array:
    return matrix.log_table(source.dynamics(theta), jumps=False)


class _Scheme(NamedTuple):
    """A matrix with the points' stencil in it, or neither for one closed-form step."""

    x: Floats
    y: Floats
    dt: float
    matrix: Matrix | None = None
    stencil: Stencil | None = None

    def __call__(self, source: Source, theta: Floats, jumps: bool = True) -> Floats:
        if self.stencil is None:
            ends = self.x[:, None], self.y[:, None]
            return closed_form_terms(source, theta, *ends, self.dt)[0 if jumps else 1]
        table = _whole_table if jumps else _quiet_table
        groups = np.array_split(theta, -(-len(theta) * self.stencil.shape[0] ** 2 // CELLS_AT_ONCE))
        tables = (over_draws(table, source, group, self.matrix, batch=1) for group in groups)
        return np.concatenate([self.stencil.interpolate(group) for group in tables])


def _schemes(x: Floats, y: Floats, dt: float, axis: Axis, closed_form: bool) -> Iterator[_Scheme]:
    if closed_form:
        yield _Scheme(x, y, dt)
    for squarings in range(3, 16, 2):
        size = round_up(1.1 * nodes_needed(axis, squarings), 64)
        if size > MOST_NODES:
            return
        yield _Scheme(x, y, dt, *Matrix.build(x, y, dt, axis, size, squarings))


def log_density(
    source: Source,
    theta: Floats,
    x: Floats,
    y: Floats,
    dt: float,
    tolerance: float,
    quiet: bool = False,
) -> Floats:
    """log p(x, y) as (draw, point), with a mean error of about `tolerance` at most.

    With `quiet`, the log of the probability that the transition had no jump.
    """
    low, high = min(x.min(), y.min()), max(x.max(), y.max())
    seen = profile(source, theta[0], np.linspace(low, high, PROBES), dt)
    margin = np.nanmax(5 * seen.step + 2.5 * seen.jumps, initial=0.0)
    axis = fitted_axis(source, theta[0], low, high, dt, margin)
    if axis.length > LONGEST_AXIS and np.ptp(x) > 0.6 * (high - low + 2 * margin):
        values, lower = np.empty((len(theta), len(x))), x < (x.min() + x.max()) / 2
        for half in (lower, ~lower):
            values[:, half] = log_density(source, theta, x[half], y[half], dt, tolerance, quiet)
        return values

    closed_form, error = bool(seen.closed_form.all()), np.inf
    schemes = _schemes(x, y, dt, axis, closed_form)
    if (scheme := next(schemes, None)) is None:
        raise ValueError(
            "The points and jumps span too many diffusive steps for a grid. Give the jump sizes "
            "as a mixture of normals, which needs none."
        )
    values = scheme(source, theta[:1])
    # Where a grid underflows there is no jump to speak of, and the closed form is all there is.
    lost = np.zeros(len(x), bool)
    for finer in schemes:
        finer_values = finer(source, theta[:1])
        lost = (finer_values[0] < UNDERFLOW / 2) & closed_form
        gap = np.abs(finer_values - values)[0, ~lost]
        if not len(gap) or (error := max(gap.mean(), gap.max() / 100)) < tolerance:
            break
        error /= 4 if scheme.matrix else 1  # what is left in the finer one, at first order
        scheme, values = finer, finer_values
        if error < tolerance:
            break
    else:
        if np.isfinite(error):
            warnings.warn(f"Log densities are accurate only to about {error:.1g}.", stacklevel=3)
    values = scheme(source, theta)
    if quiet:
        values = np.minimum(scheme(source, theta, jumps=False) - values, 0.0)
    elif scheme.matrix and lost.any():
        values[:, lost] = _Scheme(x[lost], y[lost], dt)(source, theta)
    return values
