"""The grid for coarse sampling: the transition matrix of a sub-step, squared until it spans a step.

Its log is interpolated at the data. Those weights do not depend on the parameters, so they are
added up once, and the log likelihood is sum(weights * log P) for a series of any length.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.laws import NormalMixture
from jdbayes.laws.derived import CloudLaw
from jdbayes.likelihoods import step
from jdbayes.likelihoods.axis import Axis
from jdbayes.likelihoods.stencil import TIME_POINTS, Stencil, time_shares
from jdbayes.likelihoods.table import Table
from jdbayes.numerics import TINY, Floats, Leaf, round_up_finely

# A normal density narrower than this many cells is not integrated well by its values at nodes.
NARROWEST = 0.5
UNDERFLOW = -680.0
# From this size on, a matrix takes longer to use than to compile.
DEAR_NODES = 128


def nodes_needed(axis: Axis, squarings: int, halvings: int = 0) -> float:
    """Enough to integrate a sub-step's normal density, and to interpolate the shortest step's."""
    return axis.length * max(2 ** (squarings / 2) / 1.3, 1.65 * 2 ** (halvings / 2))


def _rungs(count: int, sparse: bool) -> Floats:
    """1, 1.5, 2, 3, 4, 6, ..., or 1, 2, 4, ...: each matrix costs one product of earlier ones."""
    rung = np.arange(count) * (1 + sparse)
    return 2.0 ** (rung // 2) * (1 + rung % 2 / 2)


def _resolved(variance: Array, width: Array | float) -> Array:
    """Leave a variance alone if the grid resolves it, and hold it smoothly at the limit if not."""
    ratio = (NARROWEST * width) ** 2 / variance
    return variance * jnp.sqrt(jnp.sqrt(jnp.sqrt(1 + ratio**8)))


def _scale(nodes: Array, widths: Array) -> tuple[Array, Array]:
    """An origin among the narrowest cells and a unit, in which single precision loses least."""
    unit = widths.min()
    return jnp.average(nodes, weights=(unit / widths) ** 2), unit


def _landings(dynamics: Dynamics, nodes: Array, widths: Array, precision: type) -> Array:
    """The chance that a jump from each node (rows) lands in each cell (columns)."""
    if isinstance(law := dynamics.sizes_at(nodes[:1]), CloudLaw):
        edges = jnp.append(nodes - widths / 2, nodes[-1] + widths[-1] / 2)
        below = jax.vmap(lambda x: dynamics.sizes_at(x).below(edges - x))(nodes[:, None])
        return jnp.maximum(jnp.diff(below), 0).astype(precision)
    if not isinstance(law, NormalMixture):
        # The law may have kinks or steps, so average it over each cell.
        landing = nodes + widths * ((np.arange(16)[:, None] + 0.5) / 16 - 0.5)
        density = jax.vmap(lambda x: dynamics.sizes_at(x).density(landing[..., None] - x).mean(0))
        return (density(nodes[:, None]) * widths).astype(precision)
    sizes = jax.vmap(dynamics.mixture_at, out_axes=1)(nodes[:, None])
    origin, unit = _scale(nodes, widths)
    centred = (nodes - origin) / unit
    mean = centred + sizes.mean[..., 0] / unit
    sharpness = 1 / _resolved(sizes.covariance[..., 0, 0] / unit**2, 1.0)
    height = jnp.log(sizes.weight * jnp.sqrt(sharpness / (2 * np.pi)) + TINY)
    # As a quadratic in the landing point, each exponent and its gradient are matrix products.
    quadratic = jnp.stack([height - sharpness * mean**2 / 2, sharpness * mean, -sharpness / 2], -1)
    powers = jnp.stack([centred**0, centred, centred**2])
    exponents = quadratic.astype(precision) @ powers.astype(precision)
    return sum(jnp.exp(exponents)) * (widths / unit).astype(precision)


class _Moves(NamedTuple):
    """The chances of going from each node to each, and of leaving the grid."""

    matrix: Array
    loss: Array

    def __matmul__(self, later: "_Moves") -> "_Moves":
        return _Moves(self.matrix @ later.matrix, self.loss + self.matrix @ later.loss)

    def roundoff(self) -> Array:
        """In each row's total. Left in, it would add up over transitions as n, not sqrt(n)."""
        return jax.lax.stop_gradient(self.matrix.astype(float).sum(1) + self.loss - 1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Matrix:
    """A sub-step, dt / 2^squarings, is half its jumps, its diffusion, and the other half. Every
    entry is positive, so the tails keep their relative accuracy.

    Steps of other lengths are interpolated between `_rungs`, of which the first is dt / 2^halvings.
    Any that are shorter still, or that end off the grid, are in the tables `short`. Rounding is
    spread over `span`.
    """

    nodes: Leaf
    widths: Leaf
    dt: float
    span: float
    weights: Leaf
    squarings: int
    halvings: int
    # A small matrix may mask one squaring, so that neighbouring choices share compiled code.
    most_squarings: int = jax.tree.static()
    sparse: bool = jax.tree.static()
    # Missing values make whole steps, so they never need the second rung.
    idle_rung: int | None = jax.tree.static()
    short: tuple[Table, ...] = ()
    precision: type = jax.tree.static(default=np.float64)

    @classmethod
    def build(
        cls,
        x: Floats,
        y: Floats,
        steps: Floats,
        axis: Axis,
        size: int,
        dt: float,
        squarings: int,
        halvings: int = 0,
        sparse: bool = False,
    ) -> tuple["Matrix", Stencil]:
        times = dt / 2**halvings * _rungs(64, sparse)
        count = int(np.searchsorted(times, steps.max() * (1 - 1e-9))) + 1
        if time_shares(steps, times).nnz > len(steps):
            count = max(count, TIME_POINTS)
        if count > 8:  # so that similar clocks share compiled code
            count = round_up_finely(count, 4)
        places = axis.position(x, size), axis.position(y, size)
        stencil = Stencil(*places, (size, size), time_shares(steps, times[:count]))
        most = (squarings - halvings) | (size < DEAR_NODES and not sparse)
        (nodes, widths), span = axis.nodes(size), 1 / float(np.mean(1 / steps))
        weights = stencil.summed_weights()
        shape = squarings, halvings, most, sparse, None if weights[1:2].any() else 1
        return cls(nodes, widths, dt, span, weights, *shape), stencil

    def _substep(self, dynamics: Dynamics, jumps: bool) -> _Moves:
        nodes, widths, h = jnp.asarray(self.nodes), self.widths, self.dt / 2**self.squarings
        here = step.local(dynamics, nodes[:, None])
        sigma = jnp.sqrt(_resolved(h * here.noise.factor**2, widths) / h)
        noise = here.noise._replace(factor=jnp.copysign(sigma, here.noise.factor))
        here = here._replace(noise=noise)
        rounded = partial(jnp.asarray, dtype=self.precision)
        origin, unit = _scale(nodes, widths)
        scaled = jax.tree.map(rounded, here.in_units(origin, unit, h))
        ends = step.ends_of_steps(dynamics, scaled.take(np.s_[:, None]), scaled)
        exponent, factor = step.diffusion_parts(*ends, rounded(1))
        matrix = factor * jnp.exp(exponent) * rounded(widths / unit)
        share = 1 / (matrix.sum(1) + (least := self._floor ** (1 / 3)))
        diffusion = _Moves(matrix * share[:, None], least * share)
        if not dynamics.has_jumps:
            return diffusion
        count = h / 2 * here.rate
        survival, some = jnp.exp(-count / 2), rounded(np.zeros(matrix.shape))
        if jumps:
            once = rounded(count)[:, None] * _landings(dynamics, nodes, widths, self.precision)
            some = once + once @ once / 2
        kept = rounded(survival)
        half = _Moves(
            kept[:, None] * (rounded(np.eye(len(nodes))) + some) * kept,
            rounded(1 - survival * (survival + some @ kept)),
        )
        return half @ diffusion @ half

    @property
    def _floor(self) -> float:
        return TINY if self.precision is np.float64 else 1e-30

    def in_single_precision(self) -> "Matrix":
        short = tuple(table.in_single_precision() for table in self.short)
        return replace(self, short=short, precision=np.float32)

    def log_tables(self, dynamics: Dynamics, jumps: bool = True) -> list[Array]:
        """log p between nodes at each rung; without `jumps`, the part due to paths with none."""
        powers = [self._substep(dynamics.over(self.span), jumps)]
        for i in range(self.most_squarings):
            wanted = i > 0 or self.squarings - self.halvings == self.most_squarings
            choice = powers[-1] @ powers[-1], powers[-1]
            powers.append(jax.tree.map(partial(jnp.where, wanted), *choice))
        half, ladder = powers[-2], powers[-1:]
        for rung in range(1, len(self.weights)):
            if rung % 2 and not self.sparse:
                ladder.append(ladder[-1] @ (ladder[rung - 3] if rung > 1 else half))
            else:
                ladder.append((root := ladder[-1 if self.sparse else -2]) @ root)
        mass = jax.vmap(dynamics.log_lattice_mass, (0, None))
        nodes = self.nodes[:, None]
        spans = self.dt / 2**self.halvings * _rungs(len(ladder), self.sparse)
        return [
            jnp.log(moves.matrix + self._floor).astype(float)
            - (0.0 if self.precision is np.float64 else moves.roundoff()[:, None])
            - jnp.log(self.widths)
            - jnp.asarray(mass(nodes, span))[:, None]
            for moves, span in zip(ladder, spans, strict=True)
        ]

    def log_likelihood(self, dynamics: Dynamics) -> Array:
        total = sum((table.log_likelihood(dynamics) for table in self.short), jnp.zeros(()))
        for rung, table in enumerate(self.log_tables(dynamics)):
            if rung == self.idle_rung:
                continue
            total += ((weights := self.weights[rung]) * table).sum()
            if self.precision is np.float64:
                underflow = (weights != 0) & (table + jnp.log(self.widths) < UNDERFLOW)
                total = jnp.where(underflow.any(), -jnp.inf, total)
        return total

    def describe(self) -> str:
        lengths = f", {len(self.weights)} lengths of step" if len(self.weights) > 1 else ""
        return f"grid, {len(self.nodes)} nodes, {2**self.squarings} sub-steps{lengths}"
