"""Comparing a sampled posterior with an exact one."""

import arviz as az
import jax
import numpy as np
from numpyro.infer import MCMC, NUTS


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
