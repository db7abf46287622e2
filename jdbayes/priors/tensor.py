"""Tensor wavelet series in several dimensions, on a sparse index set.

A term is one coordinate's wavelet, or the product of two coarse ones. Each factor is read from the
four splines whose support holds the point, and the sum over products is one matrix product.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jdbayes.matrices import apply
from jdbayes.numerics import Integers, Leaf
from jdbayes.priors.spline import spline
from jdbayes.priors.vector_frame import VectorFrame


class Pairs(NamedTuple):
    """The products in the index set: each term's two coordinates, two factors and total rank."""

    axes: Integers
    factors: Integers
    rank: Integers

    @classmethod
    def within(cls, ranks: Integers, d: int, most: int) -> "Pairs":
        """All products up to the highest total rank that gives at most `most` terms."""
        axes = np.transpose(np.triu_indices(d, 1))
        totals = ranks[:, None] + ranks
        fitting = [top for top in range(ranks.max()) if (totals <= top).sum() * len(axes) <= most]
        factors = np.argwhere(totals <= max(fitting, default=-1))
        axes, factors = np.repeat(axes, len(factors), 0), np.tile(factors, (len(axes), 1))
        return cls(axes, factors, ranks[factors].sum(1))

    def table(self, weights: Array, d: int) -> Array | None:
        """Weights (output, term) as a symmetric array (axis, factor, axis, factor, output)."""
        if not len(self.rank):
            return None
        count = self.factors.max() + 1
        term = np.full((d, count, d, count), len(self.rank))
        for one, other in ((0, 1), (1, 0)):
            at = (
                self.axes[:, one],
                self.factors[:, one],
                self.axes[:, other],
                self.factors[:, other],
            )
            term[at] = np.arange(len(self.rank))
        return jnp.pad(weights.T, ((0, 1), (0, 0)))[term]


def _value_and_slope(
    controls: Array, single: Array, paired: Array | None, position: Array
) -> tuple[Array, Array]:
    factors, slopes = jax.jvp(
        lambda at: jax.vmap(spline)(controls, at), (position,), (jnp.ones_like(position),)
    )
    value, slope = jnp.tensordot(factors, single, 2), jnp.einsum("if,ifo->io", slopes, single)
    if paired is not None:
        count = paired.shape[1]
        partners = jnp.tensordot(factors[:, :count], paired, 2)
        value += apply(partners.mT, factors[:, :count]).sum(0) / 2
        slope += apply(partners.mT, slopes[:, :count])
    return value, slope


@jax.custom_jvp
def _series(controls: Array, single: Array, paired: Array | None, position: Array) -> Array:
    return _value_and_slope(controls, single, paired, position)[0]


def _series_slope(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Each factor depends on one coordinate, so the whole Jacobian costs one evaluation."""
    value, slope = _value_and_slope(*primals)
    controls, position, change = primals[0], primals[3], jnp.zeros_like(value)
    if not isinstance(tangents[3], SymbolicZero):
        change += apply(slope.T[None], tangents[3])[0]
    if not all(isinstance(tangent, SymbolicZero) for tangent in jax.tree.leaves(tangents[1:3])):
        weights = jax.tree.map(_dense, tangents[1:3])
        change += _value_and_slope(controls, weights[0], weights[1], position)[0]
    return value, change


def _dense(tangent: Any) -> Array:
    return jnp.zeros(tangent.shape) if isinstance(tangent, SymbolicZero) else tangent


_series.defjvp(_series_slope, symbolic_zeros=True)


def tensor_series(frame: VectorFrame, controls: Leaf, single: Array, paired: Array | None) -> Any:
    """A function of the state, from the factors' spline `controls` (axis, control, factor) and
    the weights of `single` factors (axis, factor, output) and of `paired` ones.

    Factors are centred over the typical states, so that products overlap little with single terms.
    """
    typical = jax.vmap(spline)(controls, frame.position(frame.typical).T)
    centred = controls - typical.mean(1, keepdims=True)
    return lambda x: _series(centred, single, paired, frame.position(x))
