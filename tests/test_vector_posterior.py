"""Both routes to a posterior in the plane, against quadrature of the characteristic function."""

from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import jdbayes as jd
from benchmarks.vector_cases import LINEAR, linear_logpdf
from tests.helpers import assert_matches, moments, run_stock_nuts

CASE = replace(LINEAR, sigma=0.7 * np.eye(2))
MODEL = jd.models.jump_diffusion(
    drift=CASE.process().drift,
    sigma=dist.LogNormal(0.0, 1.0),
    rate=dist.Gamma(2.0, 2.0),
    sizes=CASE.process().sizes,
)


@pytest.fixture(scope="module")
def path():
    return CASE.simulate(100, seed=23, length=100)[0]


@pytest.fixture(scope="module")
def exact(path):
    sigma, rate = np.meshgrid(np.linspace(0.52, 0.95, 18), np.linspace(0.05, 1.6, 18))
    each = linear_logpdf(CASE, path[:-1], path[1:], sigma / 0.7, rate, reach=27, nodes=81)
    log_prior = stats.lognorm.logpdf(sigma, 1) + stats.gamma.logpdf(rate, 2, scale=0.5)
    mass = special.softmax(each.sum(-1) + log_prior)
    return moments(mass, sigma_value=sigma, jump_rate_value=rate)


def test_fit_matches_the_exact_posterior(path, exact):
    fit = jd.fit(path, MODEL, dt=CASE.dt, progress=False)
    assert fit.diagnostics.converged
    assert_matches(fit, exact)


@pytest.mark.filterwarnings("ignore::jdbayes.ConvergenceWarning")
@pytest.mark.slow
def test_stock_nuts_matches_the_exact_posterior(path, exact):
    bound = MODEL.bind(path, dt=CASE.dt)
    assert_matches(jd.from_numpyro(bound, run_stock_nuts(bound, 800)), exact)


def test_the_mode_counts_jumps_that_hide_among_ordinary_moves(float64):
    """With constant coefficients one step is exact, and the posterior is nearly normal."""
    rng, n, rate, size = np.random.default_rng(0), 4000, 0.3, np.array([1.5, 0.0])
    count = rng.poisson(rate, (n, 1))
    moves = rng.normal(count * size, np.sqrt(1 + 0.25 * count))
    model = jd.models.jump_diffusion(
        drift=None, sigma=1.0, rate=dist.LogNormal(0.0, 2.0), sizes=dist.Normal(size, 0.5)
    )
    plan = model.plan(model.read(np.vstack([0 * size, moves.cumsum(0)]), "auto", 1.0))
    rates, counts = np.linspace(0.2, 0.4, 101), np.arange(8)[:, None]
    given = stats.norm.pdf(moves[:, None], counts * size, np.sqrt(1 + 0.25 * counts)).prod(2)
    mass = special.softmax(np.log(given @ stats.poisson.pmf(counts, rates)).sum(0))
    mean = mass @ rates
    found = np.exp(plan.laplace.target.theta(plan.laplace.mode)[0])
    assert found == pytest.approx(mean, abs=0.25 * np.sqrt(mass @ (rates - mean) ** 2))
