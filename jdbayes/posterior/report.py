"""The identified quantities: what users read, and what convergence and resolution are judged on."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.markov import Kernel
from jdbayes.numerics import Floats, Leaf, over_draws, pad_to
from jdbayes.observations import Transitions
from jdbayes.posterior.target import Space
from jdbayes.priors import AnyFrame
from jdbayes.priors.frame import Frame
from jdbayes.priors.lag_frame import LagFrame
from jdbayes.priors.vector_frame import VectorFrame

OCCUPIED_CELLS = 64
VECTOR_CELLS = 256
EDGES = np.array([1, 1.5, 2])
RANKS = (0.2, 0.5, 0.8)


class Points(NamedTuple):
    """The states (point, d) where curves are reported, the sizes above which jump rates are, and
    the observed states condensed to `cells` with `occupancy` weights, to average over.

    In several dimensions a size is the norm of metric @ jump, which is 1 at the hole's edge. In
    discrete time a state holds lags, and `sizes` are values (state, rank) that came next.
    """

    states: Leaf
    sizes: Leaf
    metric: Leaf
    cells: Leaf
    occupancy: Leaf


def _rounded(states: Floats, step: float) -> Floats:
    return np.round(states, 2 - int(np.floor(np.log10(step))))


def _scalar_points(x: Floats, frame: Frame) -> Points:
    levels = np.linspace(0, 1, OCCUPIED_CELLS // 2 + 1)
    states = np.unique(_rounded(np.quantile(x, np.linspace(0.02, 0.98, 9)), frame.step))
    cell = np.searchsorted(
        np.union1d(np.quantile(x, levels), x.min() + np.ptp(x) * levels)[1:-1], x
    )
    count = np.bincount(cell)
    means, used = np.bincount(cell, x)[count > 0] / count[count > 0], count[count > 0]
    cells = pad_to(means[:, None], OCCUPIED_CELLS), pad_to(used / len(x), OCCUPIED_CELLS, 0.0)
    return Points(states[:, None], frame.edge * EDGES, None, *cells)


def _vector_points(x: Floats, frame: VectorFrame) -> Points:
    """The median state, then the mean of each coordinate's lowest tenth and of its highest."""
    tenth, groups = len(x) // 10, [x]
    ends = [x[order[part]] for order in x.argsort(0).T for part in (np.s_[:tenth], np.s_[-tenth:])]
    states = np.array([np.median(x, 0), *(group.mean(0) for group in ends)])
    states = np.column_stack(list(map(_rounded, states.T, frame.edge / 2)))
    while 2 * len(groups) <= min(VECTOR_CELLS, len(x)):
        ordered = (g[g[:, np.argmax(g.std(0) / frame.spread)].argsort()] for g in groups)
        groups = [half for group in ordered for half in np.array_split(group, 2)]
    cells = pad_to(np.array([group.mean(0) for group in groups]), VECTOR_CELLS)
    occupancy = pad_to(np.array([len(group) / len(x) for group in groups]), VECTOR_CELLS, 0.0)
    return Points(states, EDGES, frame.inverse_hole, cells, occupancy)


def _lagged_points(data: Transitions, frame: LagFrame) -> Points:
    order, every = np.argsort(data.x, kind="stable"), data.states
    states = every[order[(np.linspace(0.05, 0.95, 5) * len(data)).astype(int)]]
    states = np.unique(_rounded(states, frame.noise), axis=0)
    near = [np.argsort(((every - x) ** 2).sum(1))[: max(len(data) // 30, 9)] for x in states]
    ends = np.quantile(data.y[np.array(near)], RANKS, axis=1, method="nearest").T
    cells = every[np.random.default_rng(0).integers(len(data), size=OCCUPIED_CELLS)]
    return Points(states, ends, None, cells, np.full(len(cells), 1 / len(cells)))


def report_points(transitions: Transitions, frame: AnyFrame | LagFrame) -> Points:
    if isinstance(frame, LagFrame):
        return _lagged_points(transitions, frame)
    if isinstance(frame, VectorFrame):
        return _vector_points(transitions.x, frame)
    return _scalar_points(transitions.x, frame)


def rate_above(dynamics: Dynamics, state: Array, size: Array, metric: Array | None) -> Array:
    """The rate of jumps larger than `size`."""
    if not dynamics.has_jumps:
        return jnp.zeros(())
    return dynamics.rate_at(state) * dynamics.sizes_at(state).share_above(size, metric)


def _lag_effects(kernel: Kernel, states: Array) -> Array:
    """The RMS Hellinger distance between normals like the next value's law, before and after each
    lag is exchanged for another state's."""
    exchanged = jnp.where(np.eye(kernel.order, dtype=bool)[:, None], jnp.roll(states, 1, 0), states)
    mean, variance = kernel.at(states).moments()
    means, variances = jax.vmap(lambda each: kernel.at(each).moments())(exchanged)
    total = variance + variances
    overlap = (4 * variance * variances / total**2) ** 0.25 * jnp.exp(
        -((mean - means) ** 2) / 4 / total
    )
    return jnp.sqrt(jnp.maximum(1 - overlap.mean(1), 0))


def _of_kernel(kernel: Kernel, points: Points) -> dict[str, Array]:
    law = kernel.at(points.states)
    mean, variance = law.moments()
    report = {"mean": mean, "sd": jnp.sqrt(variance)}
    report["log_density"] = jax.vmap(law.log_prob, 1, 1)(points.sizes)
    return report | ({"lag_effect": _lag_effects(kernel, points.cells)} if kernel.order > 1 else {})


def identified(space: Space, theta: Array, points: Points) -> dict[str, Array]:
    (dynamics, recorded), d = space.realise(theta), points.states.shape[1]
    if space.model.has_formula:
        return recorded
    if isinstance(dynamics, Kernel):
        return _of_kernel(dynamics, points) | recorded
    drift, sigma = (jax.vmap(at)(points.states) for at in (dynamics.drift_at, dynamics.sigma_at))
    report = {"drift": drift[:, 0], "sigma": sigma[:, 0, 0]}
    if d > 1:
        root = jnp.linalg.cholesky(sigma @ sigma.mT)
        size = jnp.exp(jnp.log(jnp.diagonal(root, 0, 1, 2)).mean(1))
        report = {"drift": drift, "sigma": root[0][np.tril_indices(d)], "noise_size": size}
    if dynamics.has_jumps:
        by_state = jax.vmap(lambda x, size: rate_above(dynamics, x, size, points.metric), (0, None))
        report["jump_rate"] = by_state(points.states, points.sizes[0])
        by_size = jax.vmap(by_state, (None, 0))(points.cells, points.sizes)
        report["mean_jump_rate"] = by_size @ points.occupancy
    if dynamics.has_jumps and d > 1:
        jumps, weight = dynamics.mixture_at(points.states[0]).quadrature()
        weight *= dynamics.rate_at(points.states[0])
        for name, sign in (("jump_rate_up", 1), ("jump_rate_down", -1)):
            # A sharp threshold would count a rare direction as exactly zero in most draws.
            report[name] = weight @ jax.nn.sigmoid(20 * (sign * jumps / space.frame.edge - 1))
    return report | recorded


def reported(space: Space, theta: Floats, points: Points) -> dict[str, Floats]:
    """`identified` for draws (chain, draw, parameter), less what the model holds fixed."""
    report = over_draws(identified, space, theta, points)
    return {name: values for name, values in report.items() if np.ptp(values, axis=(0, 1)).any()}


def columns(report: dict[str, Floats]) -> Floats:
    """Every quantity that varies, as (chain, draw, column)."""
    table = np.concatenate([v.reshape(*v.shape[:2], -1) for v in report.values()], axis=-1)
    return table[..., np.ptp(table, axis=(0, 1)) != 0]
