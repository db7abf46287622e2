import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jdbayes as jd
from benchmarks.cases import DEVELOPMENT, merton_logpdf, pairs
from benchmarks.vector_cases import LINEAR, linear_logpdf
from jdbayes.likelihoods.vector_density import WORST
from jdbayes.process import VECTOR_TOLERANCE

OU_JUMPS = jd.Process(lambda x: -x, 1.0, 1.0, dist.Normal(0.5, 0.5))


def test_density_matches_fourier_inversion():
    exact = np.log([0.5531965130, 0.3372418728, 0.0034080263])
    assert_allclose(OU_JUMPS.transition_logpdf(0.3, [0, 1, 3], 0.5), exact, atol=5e-4)


@pytest.mark.parametrize("name", DEVELOPMENT)
def test_density_matches_the_generator(name):
    case = DEVELOPMENT[name]
    x, y = pairs(case.simulate(500, seed=3, length=20))
    error = case.process().transition_logpdf(x, y, case.dt) - case.logpdf(x, y)
    assert np.abs(error).mean() < 1e-3


@pytest.mark.parametrize("rate", [0.01, 1.0, 5.0])
def test_several_jumps_in_a_step_match_the_merton_series(rate):
    change = np.linspace(-3, 4 + rate, 41)
    values = jd.Process(0.1, 0.5, rate, dist.Normal(0.4, 0.8)).transition_logpdf(1, 1 + change, 1)
    assert np.abs(values - merton_logpdf(change, 1, 0.1, 0.5, rate, 0.4, 0.8)).mean() < 1e-3


def test_density_holds_far_apart_and_far_out():
    x = np.array([0.0, 0.0, 1e4, 1e4])
    change = np.array([0.5, 60.0, -1.0, 2.0])
    assert_allclose(
        jd.Process().transition_logpdf(x, x + change, 1), stats.norm.logpdf(change), atol=2e-3
    )


def test_density_with_a_boundary_matches_the_square_root_process():
    process = jd.Process(lambda x: 2 * (1 - x), lambda x: 0.5 * jnp.sqrt(x))
    y, scale = np.linspace(0.4, 1.6, 13), 0.25 * -np.expm1(-1) / 8
    exact = stats.ncx2.logpdf(y, 32, 0.8 * np.exp(-1) / scale, scale=scale)
    assert np.abs(process.transition_logpdf(0.8, y, 0.5) - exact).mean() < 1e-3


def test_density_with_exponential_jumps_matches_its_characteristic_function():
    y, omega = np.linspace(-1, 4, 11), np.linspace(0, 20, 4001)
    transform = np.exp(
        -0.125 * omega**2 + 0.5 * (1 / (1 - 1j * omega) - 1) - 1j * omega * y[:, None]
    )
    exact = np.log(np.trapezoid(transform.real, omega) / np.pi)
    values = jd.Process(0.0, 0.5, 0.5, dist.Exponential(1.0)).transition_logpdf(0, y, 1)
    assert np.abs(values - exact).mean() < 2e-3


def test_simulation_has_the_stationary_cumulants():
    batches = OU_JUMPS.simulate(40_000, 1.0, seed=1)[1:].reshape(40, -1)
    for order, exact in enumerate([0.5, 0.75, 1 / 6, 0.15625], start=1):
        estimates = stats.kstat(batches, order, axis=1)
        assert abs(estimates.mean() - exact) < 4 * stats.sem(estimates)


def test_simulation_keeps_every_jump_in_a_substep():
    counts = np.diff(jd.Process(0.0, 0.0, 6.0, dist.Delta(1.0)).simulate(5000, 1.0, substeps=2))
    assert abs(counts.mean() - 6) < 4 * np.sqrt(6 / 5000)
    assert abs(counts.var() - 6) < 4 * np.sqrt((6 + 2 * 36) / 5000)


def test_simulation_in_two_dimensions_has_the_right_covariance():
    sigma = np.array([[1.0, 0.0], [0.6, 0.5]])
    path = jd.Process(sigma=sigma).simulate(5000, 1.0, start=[0.0, 0.0], substeps=1)
    assert_allclose(np.cov(np.diff(path, axis=0).T), sigma @ sigma.T, atol=4 * np.sqrt(2 / 5000))


def test_simulation_is_seeded_and_in_double_precision():
    path = OU_JUMPS.simulate(50, 0.1, seed=4)
    assert (path.shape, path.dtype) == ((51,), np.float64)
    assert_array_equal(path, OU_JUMPS.simulate(50, 0.1, seed=4))
    assert (path != OU_JUMPS.simulate(50, 0.1, seed=5))[1:].all()


def test_nonsense_is_refused():
    with pytest.raises(ValueError, match="needs jump sizes"):
        jd.Process(rate=1.0)
    with pytest.raises(ValueError, match="sigma must"):
        jd.Process(sigma=-1.0)
    with pytest.raises(ValueError, match="not defined at"):
        jd.Process(sigma=jnp.sqrt).transition_logpdf(-1.0, 1.0, 1.0)
    with pytest.raises(ValueError, match="not defined at"):
        jd.Process(sigma=0.0).transition_logpdf(0.0, 1.0, 1.0)
    with pytest.raises(ValueError, match="start must have 3"):
        jd.Process(dimension=3).simulate(5, 1.0, start=[0.0, 0.0])
    with pytest.raises(FloatingPointError, match="not finite"):
        jd.Process(jnp.log).simulate(10, 1.0, start=-1.0)


def test_density_in_the_plane_matches_the_characteristic_function():
    (path,) = LINEAR.simulate(60, seed=1, length=60)
    process = jd.Process(LINEAR.process().drift, LINEAR.sigma, LINEAR.rate, LINEAR.process().sizes)
    error = process.transition_logpdf(path[:-1], path[1:], LINEAR.dt)
    error -= linear_logpdf(LINEAR, path[:-1], path[1:])
    assert np.abs(error).mean() < 0.005
    assert np.abs(error).max() < 4 * WORST * VECTOR_TOLERANCE


def test_density_with_a_matrix_function_for_sigma_matches_correlated_lognormals():
    root, x = np.array([[0.3, 0.0], [0.2, 0.25]]), np.array([1.0, 2.0])
    y, covariance = np.array([[1.1, 2.2], [0.85, 1.9], [1.2, 2.1]]), 0.2 * root @ root.T
    exact = stats.multivariate_normal(np.log(x) - np.diag(covariance) / 2, covariance).logpdf(
        np.log(y)
    )
    values = jd.Process(sigma=lambda x: x[:, None] * root, dimension=2).transition_logpdf(x, y, 0.2)
    assert_allclose(values, exact - np.log(y).sum(1), atol=0.02)


@pytest.mark.parametrize(
    "parts",
    [
        {"drift": lambda x: np.eye(3) @ x},
        {"drift": lambda x: jnp.array([x[1], -x[0], x[2]])},
        {"sigma": np.eye(3)},
        {"rate": 1.0, "sizes": dist.Normal(np.ones(3), 0.1)},
        {"dimension": 3},
    ],
)
def test_the_dimension_follows_from_the_coefficients(parts):
    assert jd.Process(**parts).simulate(2, 0.1, substeps=1).shape == (3, 3)
