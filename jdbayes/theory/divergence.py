"""Kullback-Leibler divergences between two jump diffusions, from the stationary law of the first.

In several dimensions they are averages along a simulated path, good to about 1%.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import multivariate_normal

from jdbayes.arguments import check_dt
from jdbayes.compiled_code import compiled
from jdbayes.dynamics import Dynamics
from jdbayes.laws import NormalMixture
from jdbayes.likelihoods.scalar_density import profile
from jdbayes.process import Known, Process
from jdbayes.theory.distances import integrated_kl
from jdbayes.theory.long_run import check_process, long_run

MOST_NODES, SIMULATED = 600, 4000


def _log_density(law: Any, sizes: Array) -> Array:
    if not isinstance(law, NormalMixture):
        return jnp.log(law.density(sizes))
    kernels = jax.vmap(partial(multivariate_normal.logpdf, sizes))(law.mean, law.covariance)
    return jax.nn.logsumexp(kernels, 0, law.weight[:, None])


def _of_jumps(truth: Dynamics, other: Dynamics, x: Array, fineness: int) -> Array:
    rate, other_rate = truth.rate_at(x), other.rate_at(x)
    if not (truth.has_jumps and other.has_jumps):
        return jnp.where(rate > 0, jnp.inf, other_rate)
    sizes, weight, *_ = (law := truth.sizes_at(x)).cloud(fineness)
    logs = _log_density(law, sizes)
    ratios = jnp.log(rate / other_rate) + logs - _log_density(other.sizes_at(x), sizes)
    counted = (weight > 1e-14) & jnp.isfinite(logs) & (rate > 0)
    return rate * jnp.where(counted, weight * ratios, 0).sum() - rate + other_rate


def rates_at(truth: Dynamics, other: Dynamics, x: Array, fineness: int = 1) -> Array:
    """The rate at one state, and its bound in terms of the compensated drifts."""
    sigma, other_sigma = truth.sigma_at(x), other.sigma_at(x)
    raw, small = (
        truth.drift_at(x) - other.drift_at(x),
        truth.compensation_at(x) - other.compensation_at(x),
    )
    raw, small = jnp.linalg.solve(sigma, jnp.stack([raw, small], 1)).T
    drifts = jnp.stack([raw @ raw / 2, (raw + small) @ (raw + small) + small @ small])
    variance = sigma @ sigma.T
    alike = jnp.abs(variance - other_sigma @ other_sigma.T).max() <= 1e-9 * variance.max()
    alike &= truth.known_jumps == other.known_jumps
    return jnp.where(alike, drifts + _of_jumps(truth, other, x, fineness), jnp.inf)


@partial(compiled, tiny=True)
def _mean_rates(truth: Known, other: Known, states: Array, weights: Array) -> Array:
    at = partial(rates_at, truth.process, other.process, fineness=4 if states.shape[1] == 1 else 1)
    return weights @ jax.lax.map(at, states, batch_size=128)


@jax.enable_x64(True)
def _check_pair(p0: Process, p1: Process) -> None:
    check_process("p0", p0)
    check_process("p1", p1)
    p1.check_shapes(p0.coordinates())


@jax.enable_x64(True)
def _rates(p0: Process, p1: Process) -> list[float]:
    _check_pair(p0, p1)
    return np.maximum(_mean_rates(Known(p0), Known(p1), *long_run(p0)), 0).tolist()


def kl_rate(p0: Process, p1: Process) -> float:
    """R: the divergence per unit time between the laws of whole paths.

    It is infinite unless they have the same sigma and known jumps, and p1 has every jump of p0.
    """
    return _rates(p0, p1)[0]


def split_kl_rate(p0: Process, p1: Process) -> float:
    """The paper's upper bound on R, corrected, with terms for drift, compensation and jumps."""
    return _rates(p0, p1)[1]


@jax.enable_x64(True)
def transition_kl(p0: Process, p1: Process, dt: float) -> float:
    """The mean divergence between their transition densities, which is at most dt * R."""
    _check_pair(p0, p1)
    (states, weights), dt = long_run(p0), check_dt(dt)
    if states.shape[1] > 1:
        path = p0.simulate(SIMULATED, dt, start=states[-1])
        ours, theirs = (p.transition_logpdf(path[:-1], path[1:], dt) for p in (p0, p1))
        # The ratio itself has mean 1, and adding it cancels most of the noise.
        return float(np.mean(ours - theirs + np.expm1(theirs - ours)))
    bulk = states[np.searchsorted(np.cumsum(weights), [1e-7, 0.05, 0.5, 0.95, 1 - 1e-7]), 0]
    step = profile(Known.over(p0, dt), np.zeros(0), bulk[1:-1], dt).step.min()
    count = np.ptp(bulk) / min(step / 1.5, (bulk[3] - bulk[1]) / 12)
    grid = np.linspace(bulk[0], bulk[-1], int(np.clip(count, 64, MOST_NODES)))
    f0, f1 = (partial(p.transition_logpdf, dt=dt) for p in (p0, p1))
    return float(integrated_kl(f0, f1, grid))
