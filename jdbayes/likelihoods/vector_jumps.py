"""The sum over a step's jumps in several dimensions.

Each kernel has a basis in which it and the diffusion are both diagonal. Where the state only scales
them, the bases are found once, and a step costs a rotation for each kernel and no factorisation.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics, Scaled, is_function
from jdbayes.laws import Mixture, NormalMixture
from jdbayes.likelihoods.gap import Gap
from jdbayes.matrices import apply, determinant, eigh
from jdbayes.numerics import TINY

# Eigenvectors have no derivative where eigenvalues tie, as they do for a round kernel.
TIE_BREAK = 1e-7
# The drift bends the noise, so even a jump of known size leaves this share of it undetermined.
SLACK = 0.5


class Diagonal(NamedTuple):
    """Kernels in their own bases, in units of the noise's fixed matrix.

    Axes run (kernel, ..., step), and the last has length one where the steps share a value.
    """

    weight: Array
    mean: Array
    variance: Array
    rotation: Array

    def rotated(self, vectors: Array) -> Array:
        return jnp.einsum("kijn,nj->kin", self.rotation, vectors)

    def take(self, kernels: slice) -> "Diagonal":
        return Diagonal(*(field[kernels] for field in self))


def diagonalised(
    dynamics: Dynamics,
    states: Array,
    inverse_root: Array,
    terms: Callable[[Mixture], NormalMixture],
) -> Diagonal:
    """The normal `terms` of the law of sizes at each state."""
    sizes, factor, d = dynamics.sizes, jnp.ones(1), states.shape[1]
    if isinstance(sizes, Scaled):
        kernels = jax.tree.map(lambda field: field[None], terms(sizes.base))
        factor = jax.vmap(sizes.factor)(states)
    else:
        distinct = states if is_function(sizes) or dynamics.jump else states[:1]
        kernels = jax.vmap(lambda state: terms(dynamics.mixture_at(state)))(distinct)
    if d == 1:
        mean, variance = kernels.mean, kernels.covariance[..., 0]
        vectors = jnp.ones((1, mean.shape[1], 1, 1))
    else:
        whiten = inverse_root[:, None]
        covariance = whiten @ kernels.covariance @ whiten.mT
        variance, vectors = eigh(covariance * (1 + TIE_BREAK * np.diag(np.arange(d))))
        mean = apply(vectors.mT, apply(whiten, kernels.mean))
    fields = kernels.weight, mean, variance, vectors.mT
    weight, mean, variance, rotation = (jnp.moveaxis(field, 0, -1) for field in fields)
    return Diagonal(weight, factor * mean, factor**2 * variance, rotation)


def _lone_then_pairs(law: Mixture) -> NormalMixture:
    """The terms of one jump; of two, by the moments of each pair of kernels; and one for three."""
    kernels = law.matched()
    (first, second), whole = np.triu_indices(len(kernels.weight)), kernels.merged()
    weight = kernels.weight[first] * kernels.weight[second] * (1 + (first != second))
    pairs = NormalMixture(weight, *(field[first] + field[second] for field in kernels[1:]))
    triple = NormalMixture(whole.weight, 3 * whole.mean, 3 * whole.covariance)
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), law.signed(), pairs, triple)


def log_sum(
    dynamics: Dynamics, states: Array, noise: Any, lone: list[Gap], midway: Gap, count: Array
) -> Array:
    inverse_root, d = noise.roots()[1], states.shape[1]
    kernels = diagonalised(dynamics, states, inverse_root, _lone_then_pairs)
    size = len(dynamics.mixture_at(states[0]).matched().weight)
    singles = len(kernels.weight) - size * (size + 1) // 2 - 1
    # Poisson chances of two jumps and of more, over `count`, which the gap's weight holds.
    two = jnp.exp(-count) * count / 2
    more = two * count / 3 * jnp.exp(count / 4)
    groups = [(gap, kernels.take(np.s_[:singles])) for gap in lone]
    several = kernels.take(np.s_[singles:])
    chance = jnp.where(np.arange(len(several.weight))[::-1, None] > 0, two, more)
    groups.append((midway, several._replace(weight=several.weight * chance)))

    heights, exponents = [], []
    for gap, terms in groups:
        residual = terms.rotated(apply(inverse_root, gap.residual)) - terms.mean
        precision = 1 / (gap.variance + terms.variance)
        volume = reduce(jnp.multiply, jnp.unstack(precision, axis=1))
        heights.append(gap.weight * terms.weight * jnp.sqrt(volume))
        exponents.append(-0.5 * reduce(jnp.add, jnp.unstack(residual**2 * precision, axis=1)))
    top = jax.lax.stop_gradient(jnp.stack([exponent.max(0) for exponent in exponents]).max(0))
    total = sum((h * jnp.exp(e - top)).sum(0) for h, e in zip(heights, exponents, strict=True))
    scale = noise.inverse_volume() * jnp.abs(noise.factor) ** d / (2 * math.pi) ** (d / 2)
    return top + jnp.log(jnp.maximum(total, TINY)) + jnp.log(scale)


def diffusion_beside_jump(
    dynamics: Dynamics, states: Array, noise: Any, move: Array, time: Array, h: Array, shock: Array
) -> tuple[Array, Array]:
    """How much of a `move` was diffusion over `time`, if the rest was a step h with one jump.

    This is that part's law, averaged over kernels, as an affine function of a standard normal
    `shock`. Also returns the log of the function's volume, relative to unconditioned diffusion.
    """
    root, inverse_root = noise.roots()
    kernels = diagonalised(dynamics, states, inverse_root, lambda law: law.matched())
    residual = kernels.rotated(apply(inverse_root, move)) - kernels.mean
    precision = 1 / (noise.factor**2 * (time + h) + kernels.variance)
    fit = (jnp.log(precision) - residual**2 * precision).sum(1) / 2
    chance = jax.nn.softmax(jnp.log(kernels.weight + TINY) + fit, axis=0)[:, None]
    explained, rotation = noise.factor**2 * time * precision, kernels.rotation
    mean = jnp.einsum("kin,kijn->nj", chance * explained * residual, rotation)
    projectors = rotation[:, :, :, None] * rotation[:, :, None]
    spread = jnp.einsum(
        "kin,kijln->njl", chance * jnp.sqrt(1 - (1 - SLACK) * explained), projectors
    )
    free = (noise.factor * jnp.sqrt(time))[:, None] * apply(spread, shock)
    return apply(root, mean + free), jnp.log(determinant(spread))
