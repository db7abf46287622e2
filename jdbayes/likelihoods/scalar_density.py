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

from jdbayes.batching import over_draws
from jdbayes.likelihoods.axis import PROBES, Axis
from jdbayes.likelihoods.matrix import UNDERFLOW, Matrix, nodes_needed
from jdbayes.likelihoods.stencil import Stencil
from jdbayes.likelihoods.survey import Source, closed_form_terms
from jdbayes.numerics import TINY, Floats, Integers, Leaf, round_up

# For one process, and for the many draws of a fit, which each need a matrix.
MOST_NODES, MOST_SHARED_NODES = 2048, 384
LONGEST_AXIS = 300
# Steps within this factor of one another share a matrix.
GROUP = 4
CELLS_AT_ONCE = 2**23
# So many draws repay compiling in single precision, which holds chances above exp(FAINT).
MANY_DRAWS, FAINT = 500, -45.0


class Profile(NamedTuple):
    """Along some states: the diffusive step, how far jumps carry in a step, and the drift; whether
    one step has a closed form, and whether that is exact."""

    step: Leaf
    jumps: Leaf
    drift: Leaf
    closed_form: Leaf
    exact: Leaf


def _profile(source: Source, theta: Array, states: Array, dt: float) -> Profile:
    dynamics = source.dynamics(theta)

    def at(x: Array) -> Profile:
        count = dynamics.rate_at(x) * dt
        square = dynamics.sizes_at(x).mean_square()[0] if dynamics.has_jumps else 0.0
        carry = jnp.where(count >= 0, jnp.sqrt(square * jnp.maximum(count, 1)), jnp.nan)
        step_size = jnp.abs(dynamics.sigma_at(x)[0, 0]) * jnp.sqrt(dt)
        exact = jnp.asarray(dynamics.is_exact(x, dt))
        forms = exact | dynamics.has_closed_form(x), exact
        return Profile(step_size, carry, dynamics.drift_at(x)[0], *forms)

    return jax.vmap(at)(states[:, None])


def profile(source: Source, theta: Floats, states: Floats, dt: float) -> Profile:
    return over_draws(_profile, source, theta, states, dt, batch=1)


def fitted_axis(
    source: Source, theta: Floats, low: float, high: float, dt: float, margins: Floats
) -> Axis:
    """An axis in the process's steps, over [low, high] and as much margin as it is defined on."""
    side, ends = PROBES // 4, [low - margins[0], low, high, high + margins[1]]
    states = np.interp(np.arange(PROBES), [0, side, 3 * side, 4 * side], ends)
    seen, inside = profile(source, theta, states, dt), slice(side, 3 * side + 1)
    valid = np.isfinite(seen.drift + seen.jumps) & (seen.step > np.nanmin(seen.step[inside]) / 5)
    if not valid[inside].all():
        raise ValueError(
            f"The process is not defined at {states[inside][~valid[inside]][0]:g}: its "
            "coefficients must be finite there, with sigma positive and the rate not negative."
        )
    broken = np.cumsum(~valid)
    low, high = states[valid & (broken == broken[side])][[0, -1]]
    return Axis(low, high, lambda x: profile(source, theta, x, dt).step)


def _whole_tables(source: Source, theta: Array, matrix: Matrix) -> Array:
    return jnp.stack(matrix.log_tables(source.dynamics(theta)))


def _quiet_tables(source: Source, theta: Array, matrix: Matrix) -> Array:
    return jnp.stack(matrix.log_tables(source.dynamics(theta), jumps=False))


class _Scheme(NamedTuple):
    """A matrix with the points' stencil in it, or neither for one closed-form step."""

    x: Floats
    y: Floats
    dt: Floats
    matrix: Matrix | None = None
    stencil: Stencil | None = None

    def __call__(self, source: Source, theta: Floats, jumps: bool = True) -> Floats:
        if self.matrix is None or self.stencil is None:
            ends = self.x[:, None], self.y[:, None]
            return closed_form_terms(source, theta, *ends, self.dt)[0 if jumps else 1]
        table = _whole_tables if jumps else _quiet_tables
        count = max(CELLS_AT_ONCE // self.matrix.weights.size, 1)
        groups = (theta[start : start + count] for start in range(0, len(theta), count))
        tables = (over_draws(table, source, group, self.matrix, batch=1) for group in groups)
        return np.concatenate([self.stencil.interpolate(group) for group in tables])

    def quickly(self, source: Source, theta: Floats, tolerance: float) -> Floats:
        """As a call, but in single precision for the draws at which that is as good."""
        if self.matrix is None or len(theta) < MANY_DRAWS:
            return self(source, theta)
        single = self._replace(matrix=self.matrix.in_single_precision())
        least, first = FAINT - np.log(np.min(self.matrix.widths)), self(source, theta[:1])
        if first.min() < least or not np.abs(single(source, theta[:1]) - first).max() < tolerance:
            return self(source, theta)
        values = single(source, theta)
        if (faint := ~(values.min(1) > least)).any():
            values[faint] = self(source, theta[faint])
        return values


def _schemes(
    x: Floats, y: Floats, dt: Floats, axis: Axis, closed_form: bool, most: int
) -> Iterator[_Scheme]:
    if closed_form:
        yield _Scheme(x, y, dt)
    for squarings in range(3, 16, 2):
        size = round_up(1.1 * nodes_needed(axis, squarings), 64)
        if size > (most if squarings > 3 else MOST_NODES):
            return
        yield _Scheme(x, y, dt, *Matrix.build(x, y, dt, axis, size, dt.min(), squarings))


def _adequate(
    schemes: Iterator[_Scheme], source: Source, theta: Floats, tolerance: float
) -> tuple[_Scheme, np.ndarray]:
    """The first scheme that agrees with the next, and the points at which its grid underflows."""
    if (scheme := next(schemes, None)) is None:
        raise ValueError(
            "The points and jumps span too many diffusive steps for a grid. Give the jump sizes "
            "as a mixture of normals, which needs none."
        )
    values, closed_form, error = scheme(source, theta), scheme.matrix is None, np.inf
    # Where a grid underflows there is no jump to speak of, and the closed form is all there is.
    lost = np.zeros(len(scheme.x), bool)
    for finer in schemes:
        finer_values = finer(source, theta)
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
            warnings.warn(f"Log densities are accurate only to about {error:.1g}.", stacklevel=2)
    return scheme, lost & (scheme.matrix is not None)


def _pieces(
    source: Source, theta: Floats, points: _Scheme, index: Integers, tolerance: float
) -> Iterator[tuple[Integers, _Scheme]]:
    """Schemes that between them cover the points at `index`, whose steps are of similar length."""
    x, y, dt = (field[index] for field in points[:3])
    low, high = min(x.min(), y.min()), max(x.max(), y.max())
    seen = profile(source, theta[0], np.linspace(low, high, PROBES), dt.max())
    if seen.exact.all():
        yield index, _Scheme(x, y, dt)
        return
    margin = np.nanmax(5 * seen.step + 2.5 * seen.jumps, initial=0.0)
    # An end that is far quieter than the rest is seldom left by so much.
    margins = margin * np.fmin(3 * seen.step[[0, -1]] / (seen.step.max() + TINY), 1)
    axis = fitted_axis(source, theta[0], low, high, dt.min(), margins)
    starts = axis.position(x, 2)
    if axis.length > LONGEST_AXIS and np.ptp(starts) > 0.6:
        lower = starts < (starts.min() + starts.max()) / 2
        for half in (lower, ~lower):
            yield from _pieces(source, theta, points, index[half], tolerance)
        return
    most = MOST_NODES if len(theta) == 1 else MOST_SHARED_NODES
    schemes = _schemes(x, y, dt, axis, bool(seen.closed_form.all()), most)
    scheme, lost = _adequate(schemes, source, theta[:1], tolerance)
    yield index, scheme
    if lost.any():
        yield index[lost], _Scheme(x[lost], y[lost], dt[lost])


def log_density(
    source: Source,
    theta: Floats,
    x: Floats,
    y: Floats,
    dt: Floats,
    tolerance: float,
    quiet: bool = False,
) -> Floats:
    """log p(x, y) as (draw, point), with a mean error of about `tolerance` at most.

    With `quiet`, the log of the probability that the transition had no jump.
    """
    values, points, settled = np.empty((len(theta), len(x))), _Scheme(x, y, dt), False
    group = np.floor(np.log(dt / np.median(dt)) / np.log(GROUP) + 1e-9)
    for longest in np.unique(group)[::-1]:
        index = np.flatnonzero(group == longest)
        # A group of a few points adds little to the mean error.
        own = tolerance * min(np.sqrt(len(x) / len(index)), 10)
        pieces = [(index, _Scheme(x[index], y[index], dt[index]))]
        if not settled:
            pieces = list(_pieces(source, theta, points, index, own))
            # Where one closed-form step will do for many points, it will for any shorter step.
            settled = len(index) > 30 and not any(scheme.matrix for _, scheme in pieces)
        for at, scheme in pieces:
            values[:, at] = scheme.quickly(source, theta, own / 3)
            if quiet:
                values[:, at] = np.minimum(scheme(source, theta, jumps=False) - values[:, at], 0.0)
    return values
