"""The identified quantities: what users read, and what convergence and resolution are judged on."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.batching import over_draws
from jdbayes.dynamics import Dynamics
from jdbayes.markov import Kernel
from jdbayes.numerics import Floats
from jdbayes.posterior.points import Points
from jdbayes.posterior.target import Space


def _rate_above(dynamics: Dynamics, state: Array, size: Array, metric: Array | None) -> Array:
    """The rate of jumps larger than `size`."""
    if not dynamics.has_jumps:
        return jnp.zeros(())
    return dynamics.rate_at(state) * dynamics.sizes_at(state).share_above(size, metric)


def rates_above(dynamics: Dynamics, states: Array, sizes: Array, metric: Array | None) -> Array:
    """By size and state."""
    by_state = jax.vmap(lambda x, size: _rate_above(dynamics, x, size, metric), (0, None))
    return jax.vmap(by_state, (None, 0))(states, sizes)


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
        at_edge = rates_above(dynamics, points.states, points.sizes[:1], points.metric)
        by_size = rates_above(dynamics, points.cells, points.sizes, points.metric)
        report["jump_rate"] = at_edge[0]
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
