"""Exact answers, and comparing a sampled posterior with them."""

import itertools
import re
from pathlib import Path

import arviz as az
import jax
import matplotlib.pyplot as plt
import numpy as np
from numpyro.infer import MCMC, NUTS

import jdbayes as jd

ROOT = Path(__file__).parents[1]
DRAWS = ("chain", "draw")


def exact_ou(times, pull, sigma, seed):
    """A stationary Ornstein-Uhlenbeck path about zero."""
    rng, decay = np.random.default_rng(seed), np.exp(-pull * np.diff(times, prepend=-np.inf))
    shocks, path = rng.normal(0, sigma * np.sqrt((1 - decay**2) / (2 * pull))), [0.0]
    for factor, shock in zip(decay, shocks, strict=True):
        path.append(factor * path[-1] + shock)
    return np.array(path[1:])


def members(shape, top):
    """Every array of a net, by enumeration."""
    arrays = np.array(list(itertools.product(range(-top, top + 1), repeat=np.prod(shape))))
    for axis in range(len(shape)):
        steps = np.diff(arrays.reshape(-1, *shape), axis=1 + axis)
        arrays = arrays[np.abs(steps).reshape(len(arrays), -1).max(1) <= 1]
    return arrays.reshape(-1, *shape)


def assert_holds(draws, truth):
    assert (np.abs(draws.mean(DRAWS) - truth) <= 3.5 * draws.std(DRAWS)).all()


def moments(mass, **grids):
    """The mean and sd of each named grid of values."""
    means = {name: (mass * grid).sum() for name, grid in grids.items()}
    return {n: (means[n], np.sqrt((mass * (grids[n] - means[n]) ** 2).sum())) for n in grids}


def assert_matches(fit, exact):
    for name, (mean, sd) in exact.items():
        draws = fit.idata.posterior[name].values
        assert az.ess(draws) > 200
        assert abs(draws.mean() - mean) < 4 * az.mcse(draws) + 0.1 * sd
        assert abs(draws.std() - sd) < 4 * az.mcse(draws, method="sd")


def run_stock_nuts(bound, draws):
    with jax.enable_x64(True):
        mcmc = MCMC(NUTS(bound), num_warmup=200, num_samples=draws, progress_bar=False)
        mcmc.run(jax.random.key(0))
    return mcmc


def run_page(page, **names):
    """Run a page's Python blocks in turn, and return what they defined."""
    names["jd"] = jd
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(block, names)
    plt.close("all")
    return names
