"""What a series says of its jump measure, as features that it measures with an sd of about 1."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.laws.normal import normal_density
from jdbayes.numerics import Floats, Leaf
from jdbayes.observations import Transitions
from jdbayes.priors.frame import Frame
from jdbayes.priors.vector_frame import VectorFrame, pilot_residuals

RANKS = np.array([0.04, 0.3, 0.7, 0.96])
CELLS = np.linspace(-1, 1, 48)
LARGEST, VECTOR_MOVES = 8, 160


def _density(dynamics: Dynamics, dt: float, x: Array, changes: Array, quiet: float = 1.0) -> Array:
    """Of `changes` over one step from x, with no drift and one jump at most. Steps with none are
    weighted by `quiet`."""
    count, sigma = dynamics.rate_at(x) * dt, dynamics.sigma_at(x)
    weight, *shape = dynamics.mixture_at(x).matched()
    mean, covariance = (jnp.concatenate([own, 0 * own[:1]]) for own in shape)
    each = normal_density(changes - mean[:, None], covariance[:, None] + dt * sigma @ sigma.T)
    return jnp.append(count * weight, quiet) @ each / (1 + count)


def _root_of(count: Array) -> Array:
    return 2 * jnp.sqrt(count + 0.2)


class _Cells(NamedTuple):
    """Changes (state, cell) over one step, and what turns their density into an expected count."""

    states: Leaf
    changes: Leaf
    exposure: Leaf

    def counts(self, dynamics: Dynamics, dt: float) -> Array:
        density = jax.vmap(lambda x, changes: _density(dynamics, dt, x, changes[:, None]))
        return (self.exposure * density(self.states, self.changes)).ravel()


class ScalarFeatures(NamedTuple):
    """Roots of counts in a `lattice` of cells, and logs of any below 1 in cells about the `largest`
    moves, which only a kernel's far tail may reach."""

    lattice: _Cells
    largest: _Cells

    @classmethod
    def of(cls, frame: Frame, data: Transitions) -> "ScalarFeatures":
        states, share = np.quantile(frame.typical, RANKS)[:, None], len(data) / len(RANKS)
        step = frame.step_at(states)
        at = np.arcsinh(0.6 * frame.reach / np.minimum(step, frame.step)) * CELLS
        widths = 2 * step * np.cosh(at) * np.gradient(at, axis=1)
        lattice = _Cells(states, 2 * step * np.sinh(at), share * widths)
        top = np.argsort(-np.abs(data.changes) / frame.step_at(data.x))[:LARGEST, None]
        moves = data.y[top] - data.x[top]
        return cls(lattice, _Cells(data.x[top], moves, share * np.abs(moves) / 4))

    def at(self, dynamics: Dynamics, frame: Frame) -> Array:
        logs = jnp.log1p(1 / (self.largest.counts(dynamics, frame.dt) + 1e-50))
        return jnp.append(_root_of(self.lattice.counts(dynamics, frame.dt)), logs)


class VectorFeatures(NamedTuple):
    """No lattice would cover several dimensions. These are the log densities, as jumps, of a
    sample of `moves` that each stand for so `many`; and the root of the jumps in all `steps`."""

    moves: Leaf
    many: float
    steps: float

    @classmethod
    def of(cls, data: Transitions, jump_probability: Floats) -> "VectorFeatures":
        many = jump_probability.sum() / VECTOR_MOVES
        sample = np.searchsorted(jump_probability.cumsum(), many * (np.arange(VECTOR_MOVES) + 0.5))
        return cls(pilot_residuals(data)[0][sample], float(many), float(len(data)))

    def at(self, dynamics: Dynamics, frame: VectorFrame) -> Array:
        centre = jnp.asarray(frame.centre)
        logs = jnp.log(_density(dynamics, frame.dt, centre, self.moves, 0.0) + 1e-300)
        jumps = self.steps * frame.dt * dynamics.rate_at(centre)
        return jnp.append(_root_of(jumps), jnp.sqrt(self.many) * logs)
