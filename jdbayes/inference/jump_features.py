"""What a scalar series says of its jump measure, as features that have an sd of about 1."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.laws.normal import normal_density
from jdbayes.numerics import Leaf
from jdbayes.observations import Transitions
from jdbayes.priors.frame import Frame

RANKS = np.array([0.04, 0.3, 0.7, 0.96])
CELLS = np.linspace(-1, 1, 48)
LARGEST = 8


def _density(dynamics: Dynamics, dt: float, x: Array, changes: Array) -> Array:
    """Of `changes` over one step from x, with no drift and one jump at most."""
    count, sigma = dynamics.rate_at(x) * dt, dynamics.sigma_at(x)
    weight, *shape = dynamics.mixture_at(x).matched()
    mean, covariance = (jnp.concatenate([own, 0 * own[:1]]) for own in shape)
    each = normal_density(changes - mean[:, None], covariance[:, None] + dt * sigma @ sigma.T)
    return jnp.append(count * weight, 1) @ each / (1 + count)


class _Cells(NamedTuple):
    """Changes (state, cell) over one step, and what turns their density into an expected count."""

    states: Leaf
    changes: Leaf
    exposure: Leaf

    def counts(self, dynamics: Dynamics, dt: float) -> Array:
        density = jax.vmap(lambda x, changes: _density(dynamics, dt, x, changes[:, None]))
        return (self.exposure * density(self.states, self.changes)).ravel()


class JumpFeatures(NamedTuple):
    """Roots of counts in a `lattice` of cells, and logs of any below 1 in cells about the `largest`
    moves, which only a kernel's far tail may reach."""

    lattice: _Cells
    largest: _Cells

    @classmethod
    def of(cls, frame: Frame, data: Transitions) -> "JumpFeatures":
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
        return jnp.append(2 * jnp.sqrt(self.lattice.counts(dynamics, frame.dt) + 0.2), logs)
