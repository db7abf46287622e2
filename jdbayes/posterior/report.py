"""The identified quantities: what users read, and what convergence and resolution are judged on."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.numerics import Floats
from jdbayes.observations import Transitions
from jdbayes.posterior.target import Space
from jdbayes.priors.frame import Frame



class Points(NamedTuple):
    """Where curves are reported, and the sizes above which jump rates are."""

    states: Floats
    sizes: Floats


def report_points(transitions: Transitions, frame: Frame) -> Points:
    states = np.quantile(transitions.x, np.linspace(0.02, 0.98, 9))
    digits = 2 - int(np.floor(np.log10(frame.step)))
    return Points(np.round(states, digits), np.round(frame.edge * np.array([1, 1.5, 2]), digits))


def rate_above(dynamics: Dynamics, state: Array, size: Array) -> Array:
    """The rate, at a scalar state, of jumps larger in magnitude than `size`."""
    if not dynamics.has_jumps:
        return jnp.zeros(())
    return dynamics.rate_at(state[None]) * dynamics.sizes_at(state[None]).share_above(size)


def identified(space: Space, theta: Array, points: Points) -> dict[str, Array]:
    dynamics, recorded = space.realise(theta)
    report = {
        "drift": jax.vmap(dynamics.drift_at)(points.states[:, None])[:, 0],
        "sigma": jax.vmap(dynamics.sigma_at)(points.states[:, None])[:, 0, 0],
    }
    if dynamics.has_jumps:
        by_state = jax.vmap(lambda x, size: rate_above(dynamics, x, size), (0, None))
        report["jump_rate"] = by_state(points.states, points.sizes[0])
        by_size = jax.vmap(by_state, (None, 0))(space.frame.typical, points.sizes)
        report["mean_jump_rate"] = by_size.mean(1)
    return report | recorded


def columns(report: dict[str, Floats], leading: int) -> Floats:
    """Side by side on a last axis, every quantity that the model does not hold fixed."""
    table = np.concatenate([v.reshape(*v.shape[:leading], -1) for v in report.values()], axis=-1)
    return table[..., np.ptp(table, axis=tuple(range(leading))) != 0]
