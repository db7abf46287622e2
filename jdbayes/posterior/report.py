"""The identified quantities: what users read, and what convergence and resolution are judged on."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.numerics import Floats, Leaf, over_draws, pad_to
from jdbayes.observations import Transitions
from jdbayes.posterior.target import Space
from jdbayes.priors.frame import Frame

OCCUPIED_CELLS = 64


class Points(NamedTuple):
    """Where curves are reported, the sizes above which jump rates are, and the observed states
    condensed to `cells` with `occupancy` weights, to average over."""

    states: Leaf
    sizes: Leaf
    cells: Leaf
    occupancy: Leaf


def report_points(transitions: Transitions, frame: Frame) -> Points:
    x, levels = transitions.x, np.linspace(0, 1, OCCUPIED_CELLS // 2 + 1)
    digits = 2 - int(np.floor(np.log10(frame.step)))
    states = np.unique(np.round(np.quantile(x, np.linspace(0.02, 0.98, 9)), digits))
    cell = np.searchsorted(
        np.union1d(np.quantile(x, levels), x.min() + np.ptp(x) * levels)[1:-1], x
    )
    count = np.bincount(cell)
    means, used = np.bincount(cell, x)[count > 0] / count[count > 0], count[count > 0]
    return Points(
        states,
        frame.edge * np.array([1, 1.5, 2]),
        pad_to(means, OCCUPIED_CELLS),
        pad_to(used / len(x), OCCUPIED_CELLS, 0.0),
    )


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
        by_size = jax.vmap(by_state, (None, 0))(points.cells, points.sizes)
        report["mean_jump_rate"] = by_size @ points.occupancy
    return report | recorded


def reported(space: Space, theta: Floats, points: Points) -> dict[str, Floats]:
    """`identified` for draws (chain, draw, parameter), less what the model holds fixed."""
    report = over_draws(identified, space, theta, points)
    return {name: values for name, values in report.items() if np.ptp(values, axis=(0, 1)).any()}


def columns(report: dict[str, Floats]) -> Floats:
    """Every quantity that varies, as (chain, draw, column)."""
    table = np.concatenate([np.atleast_3d(values) for values in report.values()], axis=-1)
    return table[..., np.ptp(table, axis=(0, 1)) != 0]
