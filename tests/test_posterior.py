"""Every route to a posterior, against one computed by quadrature from an exact likelihood."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS, Predictive
from scipy import special, stats

import jdbayes as jd
from tests.helpers import assert_matches, exact_ou, moments, run_stock_nuts

DT, JUMP = 0.5, (1.8, 0.4)
MODEL = jd.models.jump_diffusion(
    drift=lambda x: -x,
    sigma=dist.LogNormal(0.0, 1.0),
    rate=dist.Gamma(2.0, 2.0),
    sizes=dist.Normal(*JUMP),
)


@pytest.fixture(scope="module")
def path():
    return jd.Process(lambda x: -x, 0.6, 0.3, dist.Normal(*JUMP)).simulate(150, DT, seed=2)


@pytest.fixture(scope="module")
def exact(path):
    """Posterior mean and sd of sigma and rate, by inverting the characteristic function."""
    sigma, rate = np.meshgrid(np.linspace(0.4, 0.9, 60), np.linspace(0.03, 0.9, 60))
    omega, (node, weight) = (np.arange(400) + 0.5) / 10, special.roots_sh_legendre(32)
    u = omega[:, None] * np.exp(-DT * node)
    jumps = DT * (np.exp(1j * JUMP[0] * u - (JUMP[1] * u) ** 2 / 2) - 1) @ weight
    transform = np.exp(
        rate[..., None] * jumps + (sigma[..., None] * omega) ** 2 * np.expm1(-2 * DT) / 4
    )
    density = (transform @ np.exp(-1j * np.outer(omega, path[1:] - np.exp(-DT) * path[:-1]))).real
    log_prior = stats.lognorm.logpdf(sigma, 1) + stats.gamma.logpdf(rate, 2, scale=0.5)
    mass = special.softmax(np.log(np.maximum(density, 1e-14)).sum(-1) + log_prior)
    return moments(mass, sigma_value=sigma, jump_rate_value=rate)


@pytest.mark.parametrize("likelihood", ["grid", "skeleton"])
def test_fit_matches_the_exact_posterior(path, exact, likelihood):
    fit = jd.fit(path, MODEL, dt=DT, likelihood=likelihood, progress=False)
    assert fit.diagnostics.converged
    assert fit.idata.attrs["likelihood"].startswith(likelihood)
    assert_matches(fit, exact)


@pytest.mark.filterwarnings("ignore::jdbayes.ConvergenceWarning")
@pytest.mark.parametrize("likelihood", ["grid", pytest.param("skeleton", marks=pytest.mark.slow)])
def test_stock_nuts_matches_the_exact_posterior(path, exact, likelihood):
    bound = MODEL.bind(path, dt=DT, likelihood=likelihood)
    assert_matches(jd.from_numpyro(bound, run_stock_nuts(bound, 800)), exact)


def test_a_move_too_unlikely_for_single_precision_still_counts():
    path, sigma = exact_ou(DT * np.arange(1000), 1.0, 1.0, seed=0), np.linspace(1, 1.3, 300)
    path[-1] = np.exp(-DT) * path[-2] + 9  # 14 sds, whose density is under 1e-40
    model = jd.models.diffusion(drift=lambda x: -x, sigma=dist.LogNormal(0.0, 1.0))
    sd = sigma[:, None] * np.sqrt(-np.expm1(-2 * DT) / 2)
    logs = stats.norm.logpdf(path[1:], np.exp(-DT) * path[:-1], sd).sum(1)
    fit = jd.fit(path, model, dt=DT, progress=False)
    assert "sub-steps" in fit.idata.attrs["likelihood"]
    exact = moments(special.softmax(logs + stats.lognorm.logpdf(sigma, 1)), sigma_value=sigma)
    assert_matches(fit, exact)


@pytest.fixture(scope="module")
def bound_well(well_series):
    return jd.models.jump_diffusion().bind(well_series)


@pytest.mark.filterwarnings("ignore::jdbayes.ConvergenceWarning")
@pytest.mark.slow
def test_stock_nuts_agrees_with_fit_on_the_default_model(bound_well, well_fit):
    fit = jd.from_numpyro(bound_well, run_stock_nuts(bound_well, 600))
    stock, tuned = fit.summary(), well_fit.summary()
    error = np.sqrt(stock.sd**2 / stock.ess + tuned.sd**2 / tuned.ess)
    # The two grids have different tilts, and each fit measures what its own leaves.
    shift = fit.diagnostics.shift.estimate + well_fit.diagnostics.shift.estimate
    assert shift < 0.25
    assert stock.ess.min() > 50
    assert (np.abs(stock["mean"] - tuned["mean"]) < 4 * error + shift * tuned.sd).all()


def test_a_bound_model_keeps_its_prior(bound_well, float64):
    draws = jax.jit(Predictive(bound_well, num_samples=1000))(jax.random.key(0))
    standard = draws["drift_coefficients"][:, 5] / draws["drift_amplitude"]  # a pivot-level wavelet
    assert stats.kstest(standard, "norm").pvalue > 1e-3
    assert stats.kstest(draws["sigma_log_level"] / 0.7, "norm").pvalue > 1e-3


def test_a_bound_model_says_what_it_needs(bound_well):
    with pytest.raises(RuntimeError, match="float64"):
        bound_well()
    with pytest.raises(ValueError, match="not been run"):
        jd.from_numpyro(bound_well, MCMC(NUTS(bound_well), num_warmup=1, num_samples=1))
    with pytest.raises(ValueError, match="does not sample"):
        jd.from_numpyro(bound_well, MCMC(NUTS(lambda: None), num_warmup=1, num_samples=1))
