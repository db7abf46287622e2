"""The hand-written NumPyro model that speed is judged against: Euler steps and stock NUTS.

A piecewise-linear drift on 24 knots, constant sigma and rate, and 8 sticks. One step is biased
when sampling is coarse. With more, NUTS moves every point between the observations too.
"""

import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.stats import norm
from numpyro.infer import MCMC, NUTS, init_to_value
from scipy.stats import median_abs_deviation


def monitored(x, y):
    """The states at which drift is compared, and the size above which the jump rate is."""
    return np.quantile(x, np.linspace(0.02, 0.98, 9)), 3 * median_abs_deviation(
        y - x, scale="normal"
    )


@jax.enable_x64(True)
def run(x, y, dt, draws=500, substeps=1, seed=0, states=None):
    """Seconds, compilation included, and one chain's draws of drift, sigma and jump rate."""
    usual, large = monitored(x, y)
    states = usual if states is None else states
    step, reach = large / 3, 1.3 * np.abs(y - x).max()
    knots = np.linspace(x.min() - step, x.max() + step, 24)
    h, straight = dt / substeps, np.linspace(x, y, substeps + 1)[1:-1]

    def model():
        walk = numpyro.sample("walk", dist.GaussianRandomWalk(step / dt, 24))
        drift = walk - walk[12] + numpyro.sample("middle", dist.Normal(0, step / dt))
        sigma = numpyro.sample("sigma", dist.LogNormal(np.log(step / np.sqrt(dt)), 1))
        rate = numpyro.sample("rate", dist.Uniform(0, 1 / dt))
        breaks = numpyro.sample("breaks", dist.Beta(1, 1).expand([7]))
        atoms = numpyro.sample("atoms", dist.Uniform(-reach, reach).expand([8]))
        widths = numpyro.sample("widths", dist.LogNormal(np.log(0.7 * step), 0.5).expand([8]))
        weights = -jnp.diff(jnp.r_[1, jnp.cumprod(1 - breaks), 0])
        inner = straight
        if substeps > 1:
            inner = numpyro.sample("inner", dist.Normal().expand(straight.shape).mask(False))
        starts, ends = jnp.append(x, inner), jnp.append(inner, y)
        position = (starts - knots[0]) / (knots[1] - knots[0])
        left = position.astype(int).clip(0, 22)
        residual = ends - starts - h * (drift[left] + (position - left) * jnp.diff(drift)[left])
        noise = sigma * np.sqrt(h)
        jumped = norm.pdf(residual[:, None], atoms, jnp.hypot(widths, noise)) @ weights
        density = rate * h * jumped + (1 - rate * h) * norm.pdf(residual, 0, noise)
        numpyro.factor("data", jnp.log(density + 1e-300).sum())
        tails = norm.cdf(-large, atoms, widths) + norm.sf(large, atoms, widths)
        numpyro.deterministic(
            "kept", jnp.r_[jnp.interp(states, knots, drift), sigma, rate * weights @ tails]
        )

    start = {
        "walk": np.zeros(24),
        "middle": 0.0,
        "sigma": step / np.sqrt(dt),
        "rate": 0.1 / dt,
        "breaks": 1 / (8.0 - np.arange(7)),
        "atoms": np.outer([1, 1.3, 0.7, 1.6], [1, -1]).ravel() * reach / 2.2,
        "widths": np.full(8, 0.7 * step),
        "inner": straight,
    }
    dense = [("walk", "middle", "sigma", "rate")]
    nuts = NUTS(
        model, init_strategy=init_to_value(values=start), dense_mass=dense, max_tree_depth=8
    )
    mcmc = MCMC(nuts, num_warmup=min(draws, 500), num_samples=draws, progress_bar=False)
    began = time.perf_counter()
    mcmc.run(jax.random.key(seed))
    kept = np.asarray(mcmc.get_samples()["kept"])
    return time.perf_counter() - began, kept[None]
