"""The jump-diffusion paper's model, fitted."""

import arviz as az
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate, linalg, special, stats

import jdbayes as jd
from jdbayes.models import unit_jump_diffusion
from tests.helpers import DRAWS, assert_holds, assert_matches, exact_ou, members, moments

DT = 0.5
PULL = jd.priors.Formula(lambda x, pull: -pull * x, pull=dist.LogNormal(0.0, 0.7))
TRUTH = jd.Process(lambda x: -1.5 * x, 1.0, 0.5, dist.Normal(2.0, 0.4))


@pytest.fixture(scope="module")
def path():
    return TRUTH.simulate(1000, DT, seed=0)


@pytest.mark.slow
def test_the_defaults_find_the_truth_and_are_saved(path, tmp_path):
    fit, x = jd.fit(path, unit_jump_diffusion(), dt=DT, progress=False), np.linspace(-1, 2, 7)
    assert fit.diagnostics.converged
    assert_holds(fit.drift(x), -1.5 * x)
    assert_holds(fit.jump_rate(above=1.0), 0.5)
    assert float(fit.drift(0.5).std()) < 0.5
    assert_allclose(fit.jump_rate(), fit.idata.posterior.jump_mass)
    assert not fit.levy_density([-4.1, 0.0, 0.45, 4.1]).any()
    fit.save(tmp_path / "fit.nc")
    assert_array_equal(jd.load(tmp_path / "fit.nc").drift(x), fit.drift(x))


@pytest.fixture(scope="module")
def pairs_and_exact():
    """Short paths whose jumps depend on the state, and their posterior from a generator."""
    marks, (nodes, width) = stats.norm(2.5, 0.4), np.linspace(-4, 8, 241, retstep=True)
    truth = jd.Process(lambda x: -x, 1.0, 0.4, dist.Normal(2.5, 0.4), lambda x, z: z - 0.4 * x)
    paths = truth.simulate(60 * 12, DT, seed=1)[1:].reshape(60, 12)[:, -3:]
    pull, rate = np.meshgrid(np.linspace(0.4, 1.9, 13), np.linspace(0.05, 1.0, 13))

    def log_likelihood(pull, rate):
        rates = rate * marks.pdf(nodes - 0.6 * nodes[:, None]) * width
        for side in (-1, 1):
            rates += np.eye(241, k=side) * (1 / width - side * pull * nodes[:, None]) / (2 * width)
        step = linalg.expm(DT * (rates - np.diag(rates.sum(1))))
        stationary = np.linalg.matrix_power(step, 256)[120]
        table = interpolate.RectBivariateSpline(nodes, nodes, step)
        first = np.interp(paths[:, 0], nodes, stationary)
        return np.log(table.ev(paths[:, :-1], paths[:, 1:])).sum() + np.log(first).sum()

    logs = np.vectorize(log_likelihood)(pull, rate) + stats.lognorm.logpdf(pull, 0.7)
    return list(paths), moments(special.softmax(logs), drift_pull=pull, jump_mass=rate)


@pytest.mark.parametrize("likelihood", ["grid", pytest.param("skeleton", marks=pytest.mark.slow)])
def test_a_known_jump_function_and_a_stationary_start_give_the_exact_posterior(
    pairs_and_exact, likelihood
):
    paths, exact = pairs_and_exact
    model = unit_jump_diffusion(
        drift=PULL,
        sizes=dist.Normal(2.5, 0.4),
        jump=lambda x, z: z - 0.4 * x,
        stationary_start=True,
    )
    fit = jd.fit(paths, model, dt=DT, likelihood=likelihood, progress=False)
    assert fit.idata.attrs["likelihood"].startswith(likelihood)
    assert_matches(fit, exact)


def test_a_known_sigma_gives_the_posterior_of_the_transformed_series():
    logs, pull = exact_ou(DT * np.arange(400), 1.0, 1.0, seed=0), np.linspace(0.3, 2, 200)[:, None]
    model = unit_jump_diffusion(drift=PULL, sizes=None, sigma=lambda y: 0.3 * y, origin=1.0)
    fit = jd.fit(np.exp(0.3 * logs), model, dt=DT, progress=False)
    sd = np.sqrt(-np.expm1(-2 * pull * DT) / (2 * pull))
    logs = stats.norm.logpdf(logs[1:], np.exp(-pull * DT) * logs[:-1], sd).sum(1, keepdims=True)
    assert_matches(
        fit, moments(special.softmax(logs + stats.lognorm.logpdf(pull, 0.7)), drift_pull=pull)
    )
    assert_allclose(fit.sigma(2.0), 0.6)
    assert_allclose(fit.drift(2.0), 2 * (0.045 - fit.idata.posterior.drift_pull * np.log(2)))


@pytest.mark.filterwarnings("ignore::jdbayes.ConvergenceWarning")
@pytest.mark.slow
def test_a_net_gives_the_posterior_of_enumeration_under_the_exact_densities():
    jumps = {"rate": 0.4, "sizes": dist.Normal(1.5, 0.4)}
    path = jd.Process(lambda x: -x, **jumps).simulate(40, DT, seed=3)
    net = jd.priors.Net(lipschitz=0.5, bound=0.5, radii=(1, 2), levels=(0,))
    model = unit_jump_diffusion(drift=net, compensated=False, **jumps)
    fit = jd.fit(path, model, dt=DT, draws=300, progress=False)
    (nodes, width), logs, values = np.linspace(-4.5, 6.5, 111, retstep=True), [], []
    for radius in (1, 2):
        for member in (everyone := members((2 * radius + 1,), 1)):
            drift = np.interp(nodes, np.arange(-radius, radius + 1), member / 2)
            drift -= nodes - nodes.clip(-radius, radius)
            rates = sum(
                np.eye(111, k=k) * (1 / width + k * drift[:, None]) / (2 * width) for k in (-1, 1)
            )
            rates += 0.4 * width * stats.norm.pdf(nodes - nodes[:, None], 1.5, 0.4)
            table = interpolate.RectBivariateSpline(
                nodes, nodes, linalg.expm(DT * (rates - np.diag(rates.sum(1))))
            )
            logs.append(np.log(table.ev(path[:-1], path[1:])).sum() - np.log(len(everyone)))
            values.append([radius, *drift[[35, 45, 55]]])
    draws = np.dstack([fit.idata.posterior.drift_radius, fit.drift([-1.0, 0.0, 1.0])])
    errors = [az.mcse(column) for column in np.moveaxis(draws, -1, 0)]
    assert (
        np.abs(draws.mean((0, 1)) - special.softmax(logs) @ values)
        < 4 * np.array(errors) + 0.1 * draws.std((0, 1))
    ).all()


@pytest.mark.filterwarnings("ignore::jdbayes.ConvergenceWarning")
def test_one_euler_step_is_wrong_however_long_the_series():
    path, model = (
        exact_ou(DT * np.arange(400_000), 1.0, 1.0, seed=0),
        unit_jump_diffusion(drift=PULL, sizes=None),
    )
    fit = jd.fit(path, jd.theory.one_euler_step(model), dt=DT, draws=100, progress=False)
    assert_holds(fit.idata.posterior.drift_pull, 0.7869386806)  # T22
    assert float(fit.idata.posterior.drift_pull.std(DRAWS)) < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": -1.0}, "sigma must be a positive"),
        ({"sigma": jd.priors.Formula(lambda y, a: a, a=dist.Gamma(2, 2))}, "must be known"),
        ({"hole": 5.0}, "hole must be under reach"),
        ({"sizes": jd.priors.StickBreakingMixture()}, "TruncatedStickBreaking"),
        ({"drift": jd.priors.Net(), "sigma": 2.0}, "Lamperti"),
        ({"sigma": lambda y: jnp.sqrt(y)}, "Pass origin="),
    ],
)
def test_a_bad_model_is_refused_by_name(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jd.fit(exact_ou(np.arange(50), 1.0, 1.0, 0), unit_jump_diffusion(**options))
