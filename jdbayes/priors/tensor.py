"""Tensor wavelet series in several dimensions, on a sparse index set.

A term is one coordinate's wavelet, or the product of two coarse ones. The terms of each coordinate,
and of each pair, are added up into a table of spline pieces. A point then reads only the piece that
holds it, whatever the number of terms.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jdbayes.numerics import Integers
from jdbayes.priors.spline import locate, to_pieces
from jdbayes.priors.vector_frame import VectorFrame

PAIR_DEGREE = 2
# With more coordinates there are many pairs of few terms, which one matrix product sums sooner.
MOST_TABULATED = 3


def _powers(t: Array, count: int, cells: int) -> tuple[Array, Array]:
    """1, t, t^2, ... along a last axis, and their derivatives in the position."""
    slopes = [0 * t, *(cells * k * t ** (k - 1) for k in range(1, count))]
    return jnp.stack([t**k for k in range(count)], -1), jnp.stack(slopes, -1)


def _read(pieces: Array, position: Array) -> tuple[Array, Array]:
    """Values and slopes (axis, curve) of each axis's curves, from (axis, cell, power, curve)."""
    d, cells, count, _ = pieces.shape
    cell, t = locate(position, cells)
    own = pieces.reshape(d * cells, count, -1).at[cell + cells * np.arange(d)]
    piece = own.get(mode="promise_in_bounds")
    values, slopes = ((piece * weight[..., None]).sum(1) for weight in _powers(t, count, cells))
    return values, slopes


def factor_pieces(frame: VectorFrame, controls: Array, degree: int = 3) -> Array:
    """Spline pieces of factors with these `controls` (axis, control, factor).

    They are centred over the typical states, so that products overlap little with single terms.
    """
    pieces = jnp.einsum("cpk,ikf->icpf", to_pieces(controls.shape[1], degree), controls)
    typical = jax.vmap(lambda state: _read(pieces, frame.position(state))[0])(frame.typical)
    return pieces - typical.mean(0)[:, None, None] * (np.arange(degree + 1) == 0)[:, None]


class Pairs(NamedTuple):
    """The products in the index set. Every pair of coordinates has the same `factors`."""

    factors: Integers
    rank: Integers

    @classmethod
    def within(cls, ranks: Integers, most: int) -> "Pairs":
        """All products up to the highest total rank that gives at most `most` terms."""
        totals = ranks[:, None] + ranks
        fitting = [top for top in range(ranks.max()) if (totals <= top).sum() <= most]
        factors = np.argwhere(totals <= max(fitting, default=0))
        return cls(factors, ranks[factors].sum(1))

    def tables(self, weights: Array, pieces: Array) -> tuple[Any, Array | None]:
        """For `_tabulated_pairs` or `_multiplied_pairs`, from weights (output, term, pair)."""
        d, count = len(pieces), self.factors.max() + 1
        pieces, axes = pieces[..., :count], np.transpose(np.triu_indices(d, 1))
        term = np.full((count, count), len(self.rank))
        term[*self.factors.T] = np.arange(len(self.rank))
        square = jnp.pad(weights, ((0, 0), (0, 1), (0, 0)))[:, term]
        if d <= MOST_TABULATED:
            return [
                jnp.einsum("cpa,eqb,oab->cepqo", pieces[i], pieces[j], square[..., pair])
                for pair, (i, j) in enumerate(axes)
            ], None
        first, second = np.eye(d)[axes.T]
        upper = jnp.einsum("oabp,pi,pj->iajob", square, first, second)
        return upper + upper.transpose(2, 4, 0, 3, 1), pieces


def _tabulated_pairs(tables: list[Array], position: Array) -> tuple[Array, Array]:
    (cells, _, count, *_), d = tables[0].shape, len(position)
    cell, t = locate(position, cells)
    (powers, slopes), values = _powers(t, count, cells), []
    by_axis: list[list[Array]] = [[] for _ in range(d)]
    for table, i, j in zip(tables, *np.triu_indices(d, 1), strict=True):
        flat = table.reshape(cells**2, count, count, -1)
        piece = flat.at[cells * cell[i] + cell[j]].get(mode="promise_in_bounds")
        along, across = ((piece * weight[i, :, None, None]).sum(0) for weight in (powers, slopes))
        values.append((along * powers[j, :, None]).sum(0))
        by_axis[i].append((across * powers[j, :, None]).sum(0))
        by_axis[j].append((along * slopes[j, :, None]).sum(0))
    return sum(values), jnp.stack([sum(parts) for parts in by_axis])  # type: ignore[return-value]


def _multiplied_pairs(weights: Array, pieces: Array, position: Array) -> tuple[Array, Array]:
    factors, slopes = _read(pieces, position)
    partners = jnp.tensordot(factors, weights, 2)
    return (partners * factors[:, None]).sum((0, 2)) / 2, (partners * slopes[:, None]).sum(2)


def _value_and_slope(weights: tuple, factors: Array | None, position: Array) -> tuple[Array, Array]:
    """The series is linear in `weights`. Its slope has axes (coordinate, output)."""
    single, paired = weights
    values, slope = _read(single, position)
    if paired is None:
        return values.sum(0), slope
    if factors is None:
        pairs = _tabulated_pairs(paired, position)
    else:
        pairs = _multiplied_pairs(paired, factors, position)
    return values.sum(0) + pairs[0], slope + pairs[1]


@jax.custom_jvp
def _series(weights: tuple, factors: Array | None, frame: VectorFrame, x: Array) -> Array:
    return _value_and_slope(weights, factors, frame.position(x))[0]


def _series_slope(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """The whole Jacobian costs one evaluation, not one for each coordinate."""
    weights, factors, frame, x = primals
    position, stretch = jax.jvp(frame.position, (x,), (jnp.ones_like(x),))
    value, slope = _value_and_slope(weights, factors, position)
    change = jnp.zeros_like(value)
    if not isinstance(tangents[-1], SymbolicZero):
        change += tangents[-1] @ (stretch[:, None] * slope)
    if not all(isinstance(tangent, SymbolicZero) for tangent in jax.tree.leaves(tangents[0])):
        change += _value_and_slope(tangents[0], factors, position)[0]
    return value, change


_series.defjvp(_series_slope, symbolic_zeros=True)


def tensor_series(
    frame: VectorFrame, pieces: Array, single: Array, pairs: tuple = (None, None)
) -> Callable[[Array], Array]:
    """The sum of factors' `pieces` with weights `single` (axis, factor, output), and of `pairs`."""
    weights = jnp.einsum("icpf,ifo->icpo", pieces, single), pairs[0]
    # The product makes a JAX array of a mapped NumPy one, which a custom derivative cannot take.
    return lambda x: _series(weights, pairs[1], frame, 1.0 * x)
