"""The Markov-model paper's quantities, against their exact values."""

from functools import partial

import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jdbayes as jd
from jdbayes import theory
from jdbayes.markov import Exponentials, Mixture

GRID = np.linspace(-16, 16, 641)


def ar(theta):
    return lambda x, y: stats.norm.logpdf(y, np.multiply.outer(theta, x))


def two_states(up, down):
    return [[1 - up, up], [down, 1 - down]]


def test_distances_between_autoregressions():
    f1, f2 = ar(0.8), ar(0.3)
    assert_allclose(theory.hellinger(f1, f2, 1.5, GRID) ** 2, 0.0678975076, atol=1e-10)  # T1
    assert_allclose(
        theory.two_step_hellinger(f1, f2, [1.5], GRID) ** 2, [0.1136498411], atol=1e-10
    )  # T2
    x = np.linspace(-4, 4, 81)
    found, exact = (
        theory.distances(f1, f2, x, GRID, stats.norm.pdf(x)),
        np.sqrt(-np.expm1(-(x**2) / 32)),
    )
    assert_allclose(
        found, [exact.max(), 0, np.average(exact, None, stats.norm.pdf(x)), 0.1727932286], atol=1e-9
    )  # T3
    assert_allclose(theory.integrated_kl(f1, f2, GRID), 0.3472222222, atol=1e-8)  # T4
    assert_allclose(width := theory.ar1_cell_width(0.1), 0.2849845652)  # T5
    assert_allclose(theory.two_step_hellinger(ar(0.0), ar(width), 0, GRID), 0.1)


def test_a_jump_diffusion_is_a_transition_density_like_any_other():
    f1, f2 = (partial(jd.Process(drift).transition_logpdf, dt=0.5) for drift in (0.0, 1.0))
    exact = np.sqrt(-np.expm1(-0.5 / 8))
    assert_allclose(theory.hellinger(f1, f2, 0.3, np.linspace(-5, 6, 80)), exact, atol=1e-4)


def test_sums_of_root_prior_masses():
    for prior, exact in ((dist.Laplace(), 4.0103923320), (dist.Normal(), 3.1827340664)):  # T6
        assert_allclose(theory.root_prior_mass(prior, 0.5), [exact, 0], atol=1e-9)
        partial_sum, tail = theory.root_prior_mass(prior, 0.5, cells=6)
        assert partial_sum < exact < partial_sum + tail
    assert_allclose(theory.root_prior_mass(dist.Cauchy(), 0.5, 100), [7.35, np.inf], atol=0.005)
    assert np.isfinite(theory.root_prior_mass(dist.StudentT(3), 0.5, 100).tail)


def test_the_martingale_and_the_predictives_of_a_conjugate_prior():
    path, (theta, weights) = np.array([1, 0.5, -0.2, 0.4, 1.1]), special.roots_hermitenorm(150)
    logs = theory.martingale(ar(theta), ar(0.8), path, weights)
    assert_allclose(logs[[0, 4]], [0, -0.4741664613], atol=1e-9)  # T7

    def after(n):
        return weights * np.exp(ar(theta)(path[:n], path[1 : n + 1]).sum(1))

    assert_allclose(theory.predictive(ar(theta), 1.1, 0.0, after(4)), 0.3139264545)
    logs = theory.martingale(ar(theta), ar(0.8), path, weights, where=theta > 0)
    two_steps = theory.two_step_predictive(ar(theta), *path[2:], after(2), where=theta > 0)
    assert_allclose(logs[4] - logs[2], np.log(two_steps) - ar(0.8)(path[2:4], path[3:]).sum())


def test_the_root_martingale_falls_as_fast_as_its_bound_says():
    rng, truth, other = np.random.default_rng(0), two_states(0.5, 0.5), two_states(0.1, 0.1)
    paths = rng.integers(2, size=(2000, 7))
    roots = [np.exp(theory.martingale(other, truth, path)[-1] / 2) for path in paths]
    bound = theory.numerator_bound(1.0, theory.distances(other, truth).d, 1e-9, 6)
    assert abs(np.mean(roots) - bound) < 4 * stats.sem(roots)  # it is attained here


def test_finite_chains():
    chains = two_states(0.5, 0.01), two_states(0.01, 0.01), two_states(0.01, 0.5)
    found = [theory.distances(chains[i], chains[j]).d for i, j in ((0, 1), (1, 2), (0, 2))]
    assert_allclose(found, [0.0475107312, 0.0475107312, 0.6328516859], atol=1e-10)  # T8
    truth, other = two_states(0.1, 0.2), two_states(0.4, 0.5)
    assert_allclose(
        theory.two_step_hellinger(truth, other, [0, 1]) ** 2, [0.1232939558, 0.1043754460]
    )  # T9
    assert_allclose(theory.integrated_kl(truth, other), 0.2151076931)
    assert_allclose(theory.minorisation(truth).beta, 0.3)


def test_best_minorants():
    def softmax(x, y):
        return np.log(
            special.expit(x) * stats.norm.pdf(y, 2) + special.expit(-x) * stats.norm.pdf(y, -1)
        )

    def exponential(x, y):
        return stats.expon.logpdf(y, scale=1 / (0.5 + 1.5 * special.expit(x)))

    x, fine = np.linspace(-40, 40, 21), np.linspace(-10, 10, 20_001)
    bounded = theory.minorisation(lambda x, y: stats.norm.logpdf(y, np.tanh(x)), x, fine)
    assert_allclose(bounded.beta, 0.3173105079, atol=1e-7)  # T10
    assert_allclose(bounded.beta * bounded.g, stats.norm.pdf(np.abs(fine) + 1), atol=1e-12)
    assert_allclose(theory.minorisation(softmax, x, fine).beta, 0.1336144025, atol=1e-7)
    assert_allclose(
        theory.minorisation(exponential, x, fine + 10).beta, 0.5275296063, atol=1e-6
    )  # T11


def test_the_mena_walker_kernel():
    rates, weights = special.roots_genlaguerre(60, 1)
    mixture = Mixture(np.log(weights)[:, None], Exponentials(rates[:, None]))
    assert_allclose(jd.Kernel(mixture.given).transition_logpdf(0.5, 1.0), np.log(0.2592))  # T12


@pytest.mark.parametrize("seed", range(20))
def test_the_bounds_on_d_hold_for_random_kernels(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 9)
    chains = rng.dirichlet(np.full(count, rng.uniform(0.2, 5)), (2, count))
    heights, sds = rng.normal(size=(2, 2)), rng.uniform(0.6, 1.5, 2)
    smooth = [
        lambda x, y, i=i: stats.norm.logpdf(y, heights[i] @ [np.sin(x), np.tanh(x)], sds[i])
        for i in (0, 1)
    ]
    for bounds in (
        theory.distance_bounds(*chains),
        theory.distance_bounds(*smooth, grid=GRID[::4]),
    ):
        assert bounds.lower > 0
        assert (np.diff(bounds) >= 0).all()


def test_bad_densities_and_grids_are_named():
    with pytest.raises(ValueError, match="needs a grid"):
        theory.hellinger(ar(0.5), ar(0.1), 0.0)
    with pytest.raises(ValueError, match="rows add up to 1"):
        theory.hellinger(np.ones((2, 2)), np.eye(2), 0)
    with pytest.raises(ValueError, match="no stationary law"):
        theory.integrated_kl(ar(1.5), ar(0.5), GRID)
    with pytest.raises(ValueError, match="several stationary laws"):
        theory.integrated_kl(np.eye(2), two_states(0.1, 0.2))
    with pytest.raises(ValueError, match="whole numbers 0 to 1"):
        theory.hellinger(np.eye(2), np.eye(2), -1)
    with pytest.warns(UserWarning, match="wider or finer"):
        theory.hellinger(ar(0.5), ar(0.1), 0.0, np.linspace(-1, 1, 50))
