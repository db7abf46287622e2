"""Likelihoods of a scalar series that sum the skeleton out, at a cost free of its length.

Each tabulates log p and interpolates it at the data. Interpolation weights do not depend on the
parameters, so they are added up once and the log likelihood is sum(weights * table).
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.laws import NormalMixture
from jdbayes.likelihoods import step
from jdbayes.likelihoods.axis import Axis, StepSize
from jdbayes.likelihoods.stencil import POINTS, Stencil
from jdbayes.numerics import TINY, Floats, Leaf, pad_to, round_up

# A normal density narrower than this many cells is not integrated well by its values at nodes.
NARROWEST = 0.5
LARGEST_MOVES = 256
UNDERFLOW = -680.0


def nodes_needed(axis: Axis, squarings: int) -> float:
    """Enough to integrate a sub-step's normal density, and to interpolate a whole step's."""
    return axis.length * max(2 ** (squarings / 2) / 1.3, 1.65)


def _resolved(variance: Array, width: Array) -> Array:
    """Leave a variance alone if the grid resolves it, and hold it smoothly at the limit if not."""
    ratio = (NARROWEST * width) ** 2 / variance
    return variance * jnp.sqrt(jnp.sqrt(jnp.sqrt(1 + ratio**8)))


def _jump_density(dynamics: Dynamics, nodes: Array, widths: Array) -> Array:
    """The density of a jump from each node (rows) to each node (columns)."""
    if not isinstance(dynamics.sizes_at(nodes[:1]), NormalMixture):
        # The law may have kinks or steps, so average it over each cell.
        landing = nodes + widths * ((np.arange(16)[:, None] + 0.5) / 16 - 0.5)
        return jax.vmap(lambda x: dynamics.sizes_at(x).density(landing[..., None] - x).mean(0))(
            nodes[:, None]
        )
    sizes = jax.vmap(dynamics.mixture_at, out_axes=1)(nodes[:, None])
    centred = nodes - nodes[len(nodes) // 2]
    mean = centred + sizes.mean[..., 0]
    precision = 1 / _resolved(sizes.covariance[..., 0, 0], widths.min())
    height = jnp.log(sizes.weight * jnp.sqrt(precision / (2 * np.pi)) + TINY)
    # As a quadratic in the landing point, each exponent and its gradient are matrix products.
    quadratic = jnp.stack([height - precision * mean**2 / 2, precision * mean, -precision / 2], -1)
    return sum(jnp.exp(quadratic @ jnp.stack([centred**0, centred, centred**2])))  # type: ignore[return-value]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Matrix:
    """For coarse sampling: the transition matrix of a sub-step, squared until it spans dt.

    A sub-step is half its jumps, its diffusion, and the other half. Every entry is positive, so
    the tails keep their relative accuracy.
    """

    nodes: Leaf
    widths: Leaf
    dt: float
    weights: Leaf
    squarings: int
    # Squarings beyond those wanted are masked, so that neighbouring choices share compiled code.
    most_squarings: int = jax.tree.static()

    @classmethod
    def build(
        cls, x: Floats, y: Floats, dt: float, axis: Axis, size: int, squarings: int
    ) -> tuple["Matrix", Stencil]:
        stencil = Stencil(axis.position(x, size), axis.position(y, size), (size, size))
        return cls(
            *axis.nodes(size), dt, stencil.summed_weights(), squarings, squarings | 1
        ), stencil

    def log_table(self, dynamics: Dynamics, jumps: bool = True) -> Array:
        """log p between nodes; without `jumps`, the part of it due to paths that do not jump."""
        nodes, widths, h = jnp.asarray(self.nodes), self.widths, self.dt / 2**self.squarings
        here = step.local(dynamics, nodes[:, None])
        sigma = jnp.sqrt(_resolved(h * here.noise.factor**2, widths) / h)
        noise = here.noise._replace(factor=jnp.copysign(sigma, here.noise.factor))
        here = here._replace(noise=noise)
        exponent, factor = step.diffusion_parts(here.take(np.s_[:, None]), here, h)
        matrix = factor * jnp.exp(exponent) * widths
        matrix *= 1 / (matrix.sum(1, keepdims=True) + 1e-100)
        if dynamics.has_jumps:
            count = h / 2 * here.rate
            survival, half = jnp.exp(-count / 2), jnp.eye(len(nodes))
            if jumps:
                once = count[:, None] * _jump_density(dynamics, nodes, widths) * widths
                half += once + once @ once / 2
            half = survival[:, None] * half * survival
            matrix = half @ matrix @ half
        for _ in range(self.most_squarings - 1):
            matrix = matrix @ matrix
        matrix = jnp.where(self.squarings == self.most_squarings, matrix @ matrix, matrix)
        return jnp.log(matrix + TINY) - jnp.log(widths)

    def log_likelihood(self, dynamics: Dynamics) -> Array:
        table = self.log_table(dynamics)
        underflow = ((self.weights != 0) & (table + jnp.log(self.widths) < UNDERFLOW)).any()
        return jnp.where(underflow, -jnp.inf, (self.weights * table).sum())

    def describe(self) -> str:
        return f"grid, {len(self.nodes)} nodes, {2**self.squarings} sub-steps"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Table:
    """For fine sampling: one closed-form step, on nodes of (state, change).

    The largest moves are few and far apart, so they are evaluated where they lie.
    """

    x: Leaf
    y: Leaf
    dt: float
    weights: Leaf

    @classmethod
    def build(
        cls, x: Floats, y: Floats, dt: float, axis: Axis, step_size: StepSize, fineness: float
    ) -> "Table":
        warped = np.arcsinh((y - x) / (1.5 * step_size(x)))
        order = np.argsort(-np.abs(warped))
        rows = int(28 * fineness)
        direct, rest = np.split(order, [LARGEST_MOVES if len(x) > 1024 else len(x)])
        parts = [(x[direct], y[direct], np.ones(len(direct)))]
        if len(rest):
            spacing = 0.16 / fineness
            low = warped[rest].min() - POINTS / 2 * spacing
            position = (warped[rest] - low) / spacing
            columns = int(position.max()) + POINTS
            weights = Stencil(axis.position(x[rest], rows), position, (rows, columns))
            summed = weights.summed_weights()
            row, column = np.nonzero(summed)
            start = axis.nodes(rows)[0][row]
            end = start + 1.5 * step_size(start) * np.sinh(low + spacing * column)
            parts.append((start, end, summed[row, column]))
        starts, ends, counts = (np.concatenate(part) for part in zip(*parts, strict=True))
        size = round_up(len(starts), 256)
        starts, ends = (pad_to(states[:, None], size) for states in (starts, ends))
        return cls(starts, ends, dt, pad_to(counts, size, 0.0))

    def log_likelihood(self, dynamics: Dynamics) -> Array:
        return self.weights @ step.log_terms(dynamics, self.x, self.y, self.dt)[0]

    def describe(self) -> str:
        return f"grid, one closed-form step on a table of {len(self.x)} nodes"


type Grid = Matrix | Table
