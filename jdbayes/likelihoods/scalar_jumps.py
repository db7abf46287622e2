"""The sum over a step's jumps in one dimension, at a cost linear in the number of kernels.

Jumps are sorted by the last kernel in the list that they use. It comes alone, which is exact; with
one earlier partner; or with several. Partners are merged by their moments, a single one separately
for even and odd places, which in the prior's ladder are the two signs.
"""

import math
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.likelihoods.gap import Gap
from jdbayes.numerics import TINY


class _Kernel(NamedTuple):
    weight: Array
    mean: Array
    variance: Array

    def joined(self, moments: tuple[Array, ...], weight: Array, count: Array | float) -> "_Kernel":
        """With `count` more jumps from a measure that has these moments of order 0, 1 and 2."""
        share = 1 / (moments[0] + 1e-15)
        mean = moments[1] * share
        spread = moments[2] * share - mean**2
        return _Kernel(
            self.weight * weight, self.mean + count * mean, self.variance + count * spread
        )


def log_sum(
    dynamics: Dynamics, states: Array, lone: list[Gap], midway: Gap, count: Array, precision: type
) -> Array:
    sizes = jax.vmap(lambda x: dynamics.mixture_at(x).signed(), out_axes=1)(states)
    # In units of the diffusive step, nothing overflows single precision.
    unit = jax.lax.stop_gradient(jax.lax.rsqrt(midway.variance))
    kernels = _Kernel(
        sizes.weight, sizes.mean[..., 0] * unit, sizes.covariance[..., 0, 0] * unit**2
    )
    *lone, midway = (
        Gap(g.weight, g.residual[:, 0] * unit, g.variance * unit**2) for g in (*lone, midway)
    )
    kernels, lone, midway, count = jax.tree.map(
        lambda a: a.astype(precision), (kernels, lone, midway, count)
    )
    none_else = jnp.exp(-count)

    def add_kernel(carry: tuple, kernel: _Kernel) -> tuple[tuple, None]:
        top, total, same, other = carry
        own = count * kernel.weight
        half = own / 2, own / 2 * kernel.mean, own / 2 * (kernel.variance + kernel.mean**2)
        same = jax.tree.map(jnp.add, same, half)  # a kernel is its own partner in one order only
        both = jax.tree.map(jnp.add, same, other)
        partners = both[0]
        several = jnp.exp(partners - count) * (1 + own**2 / 24) - none_else * (1 + partners)
        how_many = 2 + partners / 3 + partners**2 / (18 + 1.5 * partners)  # near E[N | N > 1]
        terms = [(gap, kernel) for gap in lone]
        terms += [(midway, kernel.joined(m, none_else * m[0], 1.0)) for m in (same, other)]
        terms += [(midway, kernel.joined(both, jnp.maximum(several, 0), how_many))]
        heights, exponents = [], []
        for gap, jumps in terms:
            sharpness = jax.lax.rsqrt(gap.variance + jumps.variance)
            heights.append(gap.weight * jumps.weight * sharpness)
            exponents.append(-0.5 * ((gap.residual - jumps.mean) * sharpness) ** 2)
        new_top = jax.lax.stop_gradient(reduce(jnp.maximum, exponents, top))
        total *= jnp.exp(top - new_top)
        for height, exponent in zip(heights, exponents, strict=True):
            total += height * jnp.exp(exponent - new_top)
        return (new_top, total, other, jax.tree.map(jnp.add, same, half)), None

    zero = jnp.zeros_like(count)
    begin = jnp.full_like(count, -1e30), zero, 3 * (zero,), 3 * (zero,)
    # One kernel at a time keeps every array in cache and every operation elementwise.
    top, total = jax.lax.scan(jax.checkpoint(add_kernel, prevent_cse=False), begin, kernels)[0][:2]
    return top + jnp.log(total.astype(float) * unit / math.sqrt(2 * math.pi) + TINY)
