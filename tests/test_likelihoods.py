"""Each likelihood at known coefficients, against answers that share no code with it."""

from typing import NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jdbayes as jd
from benchmarks.cases import CASES, merton_logpdf, pairs
from jdbayes.dynamics import Dynamics, Scaled
from jdbayes.laws import HollowMixture, NormalMixture
from jdbayes.likelihoods import scalar_density, step
from jdbayes.likelihoods.axis import Axis
from jdbayes.likelihoods.matrix import Matrix
from jdbayes.likelihoods.stencil import Stencil, time_shares
from jdbayes.likelihoods.table import Table
from jdbayes.matrices import determinant

pytestmark = pytest.mark.usefixtures("float64")


def one_step(process, x, y, dt):
    return np.array(jax.jit(lambda: step.log_terms(process, x[:, None], y[:, None], dt)[0])())


def test_stencil_is_exact_for_quintics_and_its_weights_sum_it():
    rng = np.random.default_rng(0)
    rows, columns, coefficients = 11 * rng.random(200), 8 * rng.random(200), rng.normal(size=(6, 6))
    table = np.polynomial.polynomial.polygrid2d(np.arange(12) / 9, np.arange(9) / 9, coefficients)
    exact = np.polynomial.polynomial.polyval2d(rows / 9, columns / 9, coefficients)
    times, steps = np.array([1, 1.5, 2, 3, 4, 6]), np.append(1 + 5 * rng.random(197), [1, 3, 6])
    stencil = Stencil(rows, columns, table.shape, time_shares(steps, times))
    table, exact = np.log(2 * times)[:, None, None] ** 3 * table, np.log(2 * steps) ** 3 * exact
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


class Pulled(NamedTuple):
    """An Ornstein-Uhlenbeck process of unit pull, whose sigma is the parameter."""

    def dynamics(self, theta):
        return Dynamics(lambda x: -x, theta[0])


def test_many_draws_keep_densities_too_faint_for_single_precision():
    x, y, sigma = np.zeros(3), np.array([0.0, 1.0, 2.5]), np.linspace(1.0, 0.35, 600)
    steps, axis = np.full(3, 0.5), Axis(-4.0, 4.0, np.ones_like)
    scheme = scalar_density._Scheme(x, y, steps, *Matrix.build(x, y, steps, axis, 128, 0.5, 3))
    exact = stats.norm.logpdf(y, 0, sigma[:, None] * np.sqrt(-np.expm1(-1) / 2))
    assert exact[0].min() > -12
    assert exact[-1].min() < -75
    quick, plain = scheme.quickly(Pulled(), sigma[:, None], 1e-3), scheme(Pulled(), sigma[:, None])
    assert 0 < np.abs(quick - plain).max() < 1e-3
    assert_allclose(quick, exact, rtol=5e-3, atol=5e-3)


def test_the_table_sums_the_exact_density_of_a_fine_series():
    case = CASES["spikes"]
    x, y = pairs(case.simulate(5000, seed=1, length=50, substeps=16))
    axis = Axis(x.min(), x.max(), np.ones_like)
    table = Table.build(x, y, np.full(len(x), case.dt), axis, lambda x: np.full_like(x, 0.5), 1.0)
    assert len(table.x) <= 1024
    total = jax.jit(lambda: table.log_likelihood(case.process()))()
    assert total == pytest.approx(case.logpdf(x, y, 801).sum(), abs=1e-4 * len(x))


def test_the_matrix_sums_the_exact_density_on_uneven_nodes():
    case = CASES["state_dependent"]
    x, y = pairs(case.simulate(5000, seed=1, length=50))
    axis = Axis(-4, 8, lambda x: case.at("sigma", x))
    matrix = Matrix.build(x, y, np.full(len(x), case.dt), axis, 256, case.dt, 5)[0]
    total = jax.jit(lambda: matrix.log_likelihood(case.process()))()
    assert total == pytest.approx(case.logpdf(x, y).sum(), abs=1e-4 * len(x))


@pytest.mark.parametrize("kind", ["matrix", "table"])
def test_single_precision_keeps_the_likelihood_and_its_gradient_in_any_units(kind):
    case = CASES["double_well"]
    path_ends = np.array(pairs(case.simulate(2000, seed=1, length=50, substeps=16)))

    @jax.jit
    @jax.value_and_grad
    def total(pull, grid, origin, unit):
        def drift(x):
            return pull * unit * case.drift((x - origin) / unit, np)

        sizes = NormalMixture.scalar(0.5, unit * np.array([-1.2, 1.2]), 0.3 * unit)
        return grid.log_likelihood(Dynamics(drift, 0.7 * unit, 0.4 * pull, sizes))

    for origin, unit in ((0.0, 1.0), (1e9, 1e3), (0.0, 1e-25), (0.0, 1e25)):
        x, y = origin + unit * path_ends
        axis = Axis(origin - 4 * unit, origin + 4 * unit, lambda x, unit=unit: unit + 0 * x)
        given = x, y, np.full(len(x), case.dt), axis
        if kind == "matrix":
            grid = Matrix.build(*given, 64, case.dt, 3)[0]
        else:
            grid = Table.build(*given, lambda x, unit=unit: 0.7 * unit + 0 * x, 1.0)
        double, single = (total(1.2, g, origin, unit) for g in (grid, grid.in_single_precision()))
        assert double != single
        assert_allclose(single, double, atol=0.01)


def test_roundoff_in_single_precision_does_not_add_up_over_a_long_series(float64):
    axis = Axis(-6, 6, np.ones_like)
    grid = Matrix.build(*np.zeros((2, 1)), np.full(1, 0.25), axis, 96, 0.25, 4)[0]

    @jax.jit
    def table(grid, sigma):
        return grid.log_tables(Dynamics(lambda x: -x, sigma))[0]

    for sigma in (0.9, 1.0, 1.1):
        double, single = (table(g, sigma) for g in (grid, grid.in_single_precision()))
        chances = (np.exp(double) * grid.widths)[30:-30]
        # The error to expect of one transition. That of an entry is about 1e-6.
        assert np.abs((chances * (single - double)[30:-30]).sum(1)).max() < 1e-7


def merton_steps(steps, rate):
    """Starts, ends and exact log densities."""
    rng = np.random.default_rng(0)
    x, count = rng.uniform(-1, 1, len(steps)), rng.poisson(rate * steps)
    change = rng.normal(0.1 * steps + 0.4 * count, np.sqrt(0.09 * steps + 0.25 * count))
    return x, x + change, merton_logpdf(change, steps, 0.1, 0.3, rate, 0.4, 0.5)


def test_the_matrix_sums_the_exact_density_over_uneven_steps():
    steps = np.random.default_rng(1).uniform(0.25, 5, 3000)
    x, y, exact = merton_steps(steps, 0.3)
    matrix = Matrix.build(x, y, steps, Axis(-8, 11, np.ones_like), 384, 1.0, 5, halvings=2)[0]
    total = jax.jit(
        lambda: matrix.log_likelihood(jd.Process(0.1, 0.3, 0.3, dist.Normal(0.4, 0.5)))
    )()
    assert total == pytest.approx(exact.sum(), abs=1e-4 * len(x))


@pytest.mark.parametrize("kind", ["exponential", "geometric"])
def test_the_table_sums_the_exact_density_over_uneven_steps(kind):
    steps = 0.1 * getattr(np.random.default_rng(1), kind)(0.7, 50_000)
    x, y, exact = merton_steps(steps, 0.3)
    table = Table.build(x, y, steps, Axis(-1, 1, np.ones_like), lambda x: 0.3 + 0 * x, 1.0)
    assert len(table.x) < len(x) / 3
    total = jax.jit(
        lambda: table.log_likelihood(jd.Process(0.1, 0.3, 0.3, dist.Normal(0.4, 0.5)))
    )()
    assert total == pytest.approx(exact.sum(), abs=1e-4 * len(x))


def test_an_axis_follows_steps_that_vary_a_millionfold():
    axis = Axis(1e-3, 1e3, lambda x: x / 10)
    assert axis.length == pytest.approx(10 * np.log(1e6))
    assert_allclose(axis.nodes(7)[0], np.geomspace(1e-3, 1e3, 7), rtol=1e-5)


def test_small_determinants_and_their_gradients_match_numpy():
    for d in (2, 3, 5):
        matrices = np.eye(d) + 0.2 * np.random.default_rng(d).normal(size=(7, d, d))
        exact = np.linalg.det(matrices)
        assert_allclose(jax.jit(determinant)(matrices), exact)
        gradient = jax.jit(jax.grad(lambda m: determinant(m).sum()))(matrices)
        assert_allclose(gradient, exact[:, None, None] * np.linalg.inv(matrices).mT)


def test_a_step_in_the_plane_convolves_a_hollow_law_exactly():
    kernels = NormalMixture(
        np.array([0.6, 0.4]),
        np.array([[0.3, 0.0], [-1.5, 1.0]]),
        np.array([np.eye(2), np.diag([0.2, 0.05])]),
    )
    law, sigma = (
        HollowMixture(kernels, np.array([[0.5, 0.2], [0.2, 0.4]])),
        np.array([[0.4, 0], [0.3, 0.3]]),
    )
    process = jd.Process(0.0, sigma, 1e-4, Scaled(law, lambda x: 1.2 + 0 * x[0]))
    moves = np.array([[2.5, -1.0], [-2.0, 1.5], [0.0, 3.0]])
    axis, width = np.linspace(-8, 8, 321, retstep=True)
    sizes = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    mass = np.array(process.sizes_at(moves[0]).density(sizes)) * width**2
    noise = stats.multivariate_normal(cov=sigma @ sigma.T)
    exact = np.log(1e-4 * noise.pdf(moves[:, None] - sizes) @ mass + noise.pdf(moves)) - 1e-4
    values = jax.jit(lambda: step.log_terms(process, 0 * moves, moves, 1.0)[0])()
    assert_allclose(values, exact, atol=1e-3)
