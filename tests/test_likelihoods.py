"""Each likelihood at known coefficients, against answers that share no code with it."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

import jdbayes as jd
from benchmarks.cases import CASES, merton_logpdf, pairs
from jdbayes.inference.skeleton_moves import Skeletons, sweep
from jdbayes.likelihoods import step
from jdbayes.likelihoods.axis import Axis
from jdbayes.likelihoods.grid import Matrix, Table
from jdbayes.likelihoods.skeleton import ImputedSkeleton, SummedSkeleton, survey
from jdbayes.likelihoods.stencil import Stencil

pytestmark = pytest.mark.usefixtures("float64")


def one_step(process, x, y, dt):
    return np.array(jax.jit(lambda: step.log_terms(process, x[:, None], y[:, None], dt)[0])())


def test_stencil_is_exact_for_quintics_and_its_weights_sum_it():
    rng = np.random.default_rng(0)
    rows, columns, coefficients = 11 * rng.random(200), 8 * rng.random(200), rng.normal(size=(6, 6))
    table = np.polynomial.polynomial.polygrid2d(np.arange(12) / 9, np.arange(9) / 9, coefficients)
    exact = np.polynomial.polynomial.polyval2d(rows / 9, columns / 9, coefficients)
    stencil = Stencil(rows, columns, table.shape)
    assert_allclose(stencil.interpolate(table[None])[0], exact, atol=1e-9)
    assert_allclose((stencil.summed_weights() * table).sum(), exact.sum())


def test_one_step_holds_several_jumps():
    change = np.linspace(-3, 4, 50)
    values = one_step(jd.Process(0.1, 0.3, 0.3, dist.Normal(0.4, 0.8)), 0 * change, change, 1.0)
    error = values - merton_logpdf(change, 1.0, 0.1, 0.3, 0.3, 0.4, 0.8)
    assert np.abs(error).max() < 0.02
    assert np.average(np.abs(error), weights=np.exp(values)) < 2e-4


@pytest.mark.parametrize("name", ["double_well", "state_dependent"])
def test_one_step_is_normalised(name):
    y, case = np.linspace(-6, 8, 4001), CASES[name]
    density = np.exp(one_step(case.process(), np.full_like(y, -0.7), y, case.dt / 8))
    assert np.trapezoid(density, y) == pytest.approx(1, abs=3e-4)


def test_the_table_sums_the_exact_density_of_a_fine_series():
    case = CASES["spikes"]
    x, y = pairs(case.simulate(5000, seed=1, length=50, substeps=16))
    axis = Axis(x.min(), x.max(), np.ones_like)
    table = Table.build(x, y, case.dt, axis, lambda x: np.full_like(x, 0.05), 1.0)
    assert len(table.x) <= 1024
    total = jax.jit(lambda: table.log_likelihood(case.process()))()
    assert total == pytest.approx(case.logpdf(x, y, 801).sum(), abs=1e-4 * len(x))


def test_the_matrix_sums_the_exact_density_on_uneven_nodes():
    case = CASES["state_dependent"]
    x, y = pairs(case.simulate(5000, seed=1, length=50))
    matrix = Matrix.build(x, y, case.dt, Axis(-4, 8, lambda x: case.at("sigma", x)), 256, 5)[0]
    total = jax.jit(lambda: matrix.log_likelihood(case.process()))()
    assert total == pytest.approx(case.logpdf(x, y).sum(), abs=1e-4 * len(x))


def surveyed(process, x, y, dt):
    seen = jax.device_get(jax.jit(lambda: survey(process, x, y, dt))())
    return seen._replace(jump_probability=np.maximum(seen.jump_probability, 0.1))


def averaged_weights(process, x, y, dt, substeps, count):
    """Importance-sampling estimates of log p, and their standard errors."""
    summed = SummedSkeleton.build(None, surveyed(process, x, y, dt), np.full(len(x), substeps), dt)
    noise = np.random.default_rng(0).normal(size=(count, *summed.noise.shape))
    logs = jax.jit(
        lambda: jax.lax.map(lambda u: replace(summed, noise=u).interval_log_weights(process), noise)
    )()
    estimate = special.logsumexp(np.array(logs), axis=0) - np.log(count)
    return estimate, stats.sem(np.exp(logs - estimate))


@pytest.mark.parametrize(
    ("name", "count", "x", "y"),
    [
        ("double_well", 20_000, [0.2, 1.0, 1.0, 2.6], [0.4, 1.7, 2.2, 1.5]),
        ("double_well", 5000, [-1.0], [2.0]),  # two jumps, or three
        ("state_dependent", 5000, [0.0, -0.5, -0.5, 3.0], [0.5, 1.4, -0.9, 2.0]),
    ],
)
def test_skeleton_weights_average_to_the_density(name, count, x, y):
    case, x, y = CASES[name], np.array(x), np.array(y)
    estimate, error = averaged_weights(case.process(), x[:, None], y[:, None], case.dt, 12, count)
    assert error.max() < 0.06
    assert (np.abs(estimate - case.logpdf(x, y)) < 4 * error + 0.02).all()


def test_skeleton_weights_in_two_dimensions_match_the_characteristic_function():
    pull, sigma = np.array([[-1.0, 1.5], [-1.5, -1.0]]), np.array([[0.8, 0.0], [0.4, 0.6]])
    mean, covariance, rate, dt = (
        np.array([1.5, -1.0]),
        np.array([[0.2, 0.05], [0.05, 0.1]]),
        0.5,
        0.3,
    )
    x, y = (
        np.array([[0.5, 0.0], [0.5, 0.0], [-1.0, 1.0]]),
        np.array([[0.2, -0.4], [1.5, -1.5], [0.0, 1.4]]),
    )

    axis = np.linspace(-30, 30, 241)
    omega = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    exponent = 0
    for node, weight in zip(*special.roots_sh_legendre(16), strict=True):
        u = omega @ linalg.expm(pull * dt * node)
        jump = np.exp(1j * u @ mean - ((u @ covariance) * u).sum(1) / 2)
        exponent += dt * weight * (rate * (jump - 1) - ((u @ sigma) ** 2).sum(1) / 2)
    gap = x @ linalg.expm(pull * dt).T - y
    exact = np.log(np.exp(exponent + 1j * gap @ omega.T).real.sum(1) * (0.25 / (2 * np.pi)) ** 2)

    process = jd.Process(lambda x: pull @ x, sigma, rate, dist.MultivariateNormal(mean, covariance))
    estimate, error = averaged_weights(process, x, y, dt, 6, 2000)
    assert error.max() < 0.05
    assert (np.abs(estimate - exact) < 4 * error + 0.005).all()


def test_skeleton_moves_find_the_chance_of_a_jump_in_stiff_intervals(well):
    """A jump into the wall that relaxes looks like a large diffusive move: both must be visited."""
    ends, copies = np.array([[1.0, 1.6], [1.0, 1.8], [0.0, 1.1], [-1.2, -1.7]]), 250
    x, y = np.repeat(ends, copies, axis=0).T[..., None]
    process = well.process()
    likelihood = ImputedSkeleton.build(
        None, surveyed(process, x, y, well.dt), np.full(len(x), 8), well.dt
    )
    likelihood = jax.tree.map(jnp.asarray, likelihood)

    def advance(now, key):
        now = sweep(likelihood, process, now, key)
        return now, likelihood.layout.per_path(now.jumps.astype(int)) > 0

    keys = jax.random.split(jax.random.key(0), 120)
    jumped = jax.jit(lambda: jax.lax.scan(advance, Skeletons.start(likelihood), keys)[1])()
    by_copy = np.array(jumped[60:]).mean(0).reshape(len(ends), copies)
    quiet = replace(well, rate=lambda x, xp: 0.0).logpdf(*ends.T) - 0.4 * well.dt
    exact = -np.expm1(quiet - well.logpdf(*ends.T))
    assert (np.abs(by_copy.mean(1) - exact) < 4 * stats.sem(by_copy, axis=1) + 0.01).all()
