"""The classical models, against exact densities and maximum likelihood."""

from functools import cache

import arviz as az
import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jdbayes as jd
from benchmarks.cases import merton_logpdf
from jdbayes.laws import DoubleExponential
from jdbayes.likelihoods import exact
from tests.helpers import DRAWS, assert_holds, exact_ou

short_runs = pytest.mark.filterwarnings("ignore::jdbayes.ConvergenceWarning")


def ou_law(x, dt, kappa, theta, sigma):
    decay = np.exp(-kappa * dt)
    return stats.norm(theta + decay * (x - theta), sigma * np.sqrt((1 - decay**2) / (2 * kappa)))


def cir_law(x, dt, kappa, theta, sigma):
    scale = sigma**2 * (1 - np.exp(-kappa * dt)) / (4 * kappa)
    return stats.ncx2(4 * kappa * theta / sigma**2, x * np.exp(-kappa * dt) / scale, scale=scale)


def simulated(law, dt, *parameters):
    rng, path = np.random.default_rng(0), [parameters[1]]
    for _ in range(1500):
        path.append(law(path[-1], dt, *parameters).rvs(random_state=rng))
    return np.array(path)


def density(name, *arguments):
    x, y, h = np.broadcast_arrays(*arguments[-3:])
    return jax.jit(getattr(exact, name))(*arguments[:-3], 1.0 * x, y, 1.0 * h, 1.0)[0]


@pytest.mark.parametrize("dt", [1e-4, 0.3, 20.0])
@pytest.mark.parametrize("sigma", [0.05, 1.0, 4.0])
def test_the_cir_density_is_the_noncentral_chi_square(sigma, dt, float64):
    law = cir_law(1.5, dt, 0.8, 2.0, sigma)
    y = law.ppf([1e-4, 0.1, 0.5, 0.9, 0.9999])
    assert_allclose(density("cir", 0.8, 2.0, sigma, 1.5, y, dt), np.log(law.pdf(y)), atol=2e-5)


@pytest.mark.parametrize("dt", [0.01, 1.0, 30.0])
def test_the_merton_density_is_the_poisson_series(dt, float64):
    change, parameters = (
        1.3 * dt + np.linspace(-3, 3, 30) * (1 + dt**0.5),
        (0.1, 0.3, 3.0, 0.4, 0.5),
    )
    expected = merton_logpdf(change, dt, *parameters)
    assert_allclose(density("merton", *parameters, 0, change, dt), expected, atol=1e-6)


@pytest.mark.parametrize(("sigma", "rate"), [(0.05, 0.1), (0.3, 2.5), (2.0, 1.0)])
def test_the_kou_density_inverts_its_characteristic_function(sigma, rate, float64):
    omega, change = (np.arange(40_000) + 0.5) / 100, np.linspace(-3, 2, 40)
    jump = 0.3 * 4 / (4 - 1j * omega) + 0.7 * 2 / (2 + 1j * omega)
    transform = np.exp(0.1j * omega - (sigma * omega) ** 2 / 2 + rate * (jump - 1))
    expected = np.log((np.exp(-1j * np.outer(change, omega)) @ transform).real / 100 / np.pi)
    assert_allclose(
        density("kou", 0.1, sigma, rate, 0.3, 4.0, 2.0, 0, change, 1), expected, atol=1e-4
    )


def test_double_exponential_draws_follow_its_cdf_and_density(float64):
    law, z = DoubleExponential(0.3, 4.0, 2.0), np.array([-1.0, -0.1, 0.2, 1.0])
    assert stats.kstest(law.sample(jax.random.key(0), (5000,)), law.cdf).pvalue > 1e-3
    assert_allclose(jax.vmap(jax.grad(law.cdf))(z), np.exp(law.log_prob(z)))


@pytest.mark.parametrize("dt", [0.05, 1.0])
@pytest.mark.parametrize(("name", "law"), [("ornstein_uhlenbeck", ou_law), ("cir", cir_law)])
def test_posteriors_centre_on_exact_maximum_likelihood(name, law, dt):
    path = simulated(law, dt, 1.0, 300.0, 12.0)
    fit = jd.fit(path, getattr(jd.models, name)(), dt=dt, progress=False)

    def loss(logs):
        return -law(path[:-1], dt, *np.exp(logs)).logpdf(path[1:]).sum()

    best = optimize.minimize(loss, np.log([1.0, 300.0, 12.0])).x
    table = fit.summary().loc[["kappa", "theta", "sigma"]]
    assert fit.diagnostics.converged
    assert (np.abs(table["mean"] - np.exp(best)) < 0.3 * table.sd).all()


TRUTHS = {
    "ckls": (
        jd.Process(lambda x: 0.5 * (2 - x), lambda x: 0.2 * x**1.2),
        {"kappa": 0.5, "theta": 2.0, "sigma": 0.2, "gamma": 1.2},
    ),
    "merton": (
        jd.Process(0.05, 0.3, 0.4, dist.Normal(-0.3, 0.6)),
        {"mu": 0.05, "sigma": 0.3, "jump_rate": 0.4, "jump_mean": -0.3, "jump_sd": 0.6},
    ),
    "kou": (
        jd.Process(0.05, 0.3, 0.4, DoubleExponential(0.3, 2.0, 1.0)),
        {"mu": 0.05, "sigma": 0.3, "jump_rate": 0.4, "p_up": 0.3, "eta_up": 2.0, "eta_down": 1.0},
    ),
    "ou_jumps": (
        jd.Process(lambda x: 1 - x, 0.5, 0.4, dist.Normal(1.0, 0.5)),
        {"kappa": 1, "theta": 1, "sigma": 0.5, "jump_rate": 0.4, "jump_mean": 1, "jump_sd": 0.5},
    ),
}


@cache
def path_and_fit(name):
    path = TRUTHS[name][0].simulate(1500, 0.25, start=2.0)
    return path, jd.fit(path, getattr(jd.models, name)(), dt=0.25, progress=False)


@pytest.mark.parametrize(
    "name", ["ckls", "merton", pytest.param("kou", marks=pytest.mark.slow), "ou_jumps"]
)
def test_parameters_are_recovered_under_their_usual_names(name):
    fit = path_and_fit(name)[1]
    assert fit.diagnostics.converged
    assert set(fit.idata.posterior) == set(TRUTHS[name][1])
    for parameter, truth in TRUTHS[name][1].items():
        assert_holds(fit.idata.posterior[parameter], truth)


@short_runs
def test_compare_prefers_the_generating_model():
    path, own = path_and_fit("ou_jumps")
    rivals = {"ou": jd.models.ornstein_uhlenbeck()}
    each = {name: jd.fit(path, model, dt=0.25, progress=False) for name, model in rivals.items()}
    table = az.compare({n: fit.add_log_likelihood() for n, fit in (each | {"own": own}).items()})
    assert table.index[0] == "own"
    assert (table.elpd_diff.abs() > 3 * table.dse)[1:].all()


@short_runs
@pytest.mark.slow
def test_no_jumps_are_evident_in_a_diffusion():
    """The docs' test has a series that holds some."""
    path = exact_ou(0.25 * np.arange(1500), 1.0, 0.5, 0)
    smooth = jd.fit(path, jd.models.ou_jumps(), draws=200, progress=False)
    assert "No evidence" in repr(smooth.evidence_for_jumps(progress=False))


def test_priors_and_known_values_are_in_the_users_units():
    path = 5e6 + 1e5 * exact_ou(np.arange(300), 0.2, 1.0, seed=1)
    model = jd.models.ornstein_uhlenbeck(kappa=0.2, theta=dist.Normal(4.9e6, 3e4), sigma=1e5)
    theta = jd.fit(path, model, progress=False).idata.posterior.theta
    decay = np.exp(-0.2)
    precision = 299 * (1 - decay) ** 2 / (1e10 * (1 - decay**2) / 0.4), 3e4**-2
    mean = np.average(
        [np.mean(path[1:] - decay * path[:-1]) / (1 - decay), 4.9e6], weights=precision
    )
    assert abs(theta.mean() - mean) < 4 * az.mcse(theta.values)
    assert theta.std() == pytest.approx(sum(precision) ** -0.5, rel=0.15)


@pytest.mark.parametrize(
    "options", [{"sigma": -1}, {"sigma": dist.Normal()}, {"p_up": 2}, {"mu": "constant"}]
)
def test_an_impossible_prior_is_refused_by_name(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be a"):
        jd.models.kou(**options)


@pytest.mark.parametrize("method", ["laplace", "svi"])
def test_a_rough_fit_is_labelled_and_near_the_posterior(method):
    path, full = path_and_fit("merton")
    rough = jd.fit(path, jd.models.merton(), dt=0.25, method=method)
    assert rough.diagnostics.pareto_k < 0.7
    assert f"approximate ({method})" in str(rough.summary())
    ours, theirs = rough.summary(), full.summary()
    assert (np.abs(ours["mean"] - theirs["mean"]) < 0.25 * theirs.sd).all()
    assert_allclose(ours.sd, theirs.sd, rtol=0.2)


def test_a_rough_fit_that_cannot_be_relied_on_warns(well_series, well_fit):
    with pytest.warns(jd.ConvergenceWarning, match="NOT reliable"):
        rough = jd.fit(well_series, method="laplace")
    assert_holds(well_fit.sigma(0.0), rough.sigma(0.0).mean(DRAWS))
