"""The priors in several dimensions, against plain sums and quadrature."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers
from scipy import stats
from scipy.interpolate import BSpline

import jdbayes as jd
from benchmarks.vector_cases import rotating
from jdbayes.laws import HollowMixture, NormalMixture
from jdbayes.observations import read
from jdbayes.priors.tensor import Pairs, factor_pieces, tensor_series
from jdbayes.priors.vector_frame import measure_vectors

pytestmark = pytest.mark.usefixtures("float64")


def frame_of(d, **options):
    return measure_vectors(
        read(np.random.default_rng(d).standard_t(3, (400, d)).cumsum(0)), **options
    )


@pytest.mark.parametrize("d", [2, 3, 4])
def test_a_tensor_series_is_the_sum_of_its_terms(d):
    rng, frame, pairs = (
        np.random.default_rng(0),
        frame_of(d),
        Pairs.within(np.array([0, 0, 1, 2]), 8),
    )
    controls, single = rng.normal(size=(d, 12, 4)), rng.normal(size=(d, 4, 2))
    paired = rng.normal(size=(2, len(pairs.rank), d * (d - 1) // 2))
    x = rng.uniform(frame.low, frame.high, (20, d))

    def factors(states, axis, degree):
        curves = BSpline((np.arange(13 + degree) - degree) / (12 - degree), controls[axis], degree)
        return curves(frame.position(states)[:, axis]) - curves(
            frame.position(frame.typical)[:, axis]
        ).mean(0)

    def plain(states):
        total = sum(factors(states, axis, 3) @ single[axis] for axis in range(d))
        for pair, (i, j) in enumerate(itertools.combinations(range(d), 2)):
            for term, (a, b) in enumerate(pairs.factors):
                total += np.outer(
                    factors(states, i, 2)[:, a] * factors(states, j, 2)[:, b], paired[:, term, pair]
                )
        return total

    def series(state):
        tables = pairs.tables(paired, factor_pieces(frame, controls, 2))
        return tensor_series(frame, factor_pieces(frame, controls), single, tables)(state)

    assert_allclose(jax.jit(jax.vmap(series))(x), plain(x), atol=1e-10)
    slopes = np.stack([(plain(x + step) - plain(x - step)) / 2e-5 for step in 1e-5 * np.eye(d)], -1)
    assert_allclose(jax.jit(jax.vmap(jax.jacfwd(series)))(x), slopes, atol=1e-6)


def test_every_drift_turns_inward_and_no_jump_is_near_zero():
    frame = frame_of(3)
    far = 1e7 * np.random.default_rng(0).normal(size=(10, 3)) * frame.spread

    def one(key):
        process = handlers.seed(jd.models.jump_diffusion().prior, key)(frame)
        sizes = process.sizes_at(frame.centre)
        inner = 1 - sizes.share_above(0.3, frame.inverse_hole)
        return (jax.vmap(process.drift)(far) * far).sum(1), sizes.density(np.zeros(3)), inner

    radial, at_origin, inner = jax.jit(jax.vmap(one))(jax.random.split(jax.random.key(0), 100))
    assert (radial < 0).all()
    assert not at_origin.any()
    assert inner.max() < 0.05


def test_a_hollow_mixture_is_normalised_and_agrees_with_itself():
    covariance = np.array([[[1.0, 0.3], [0.3, 0.8]], [[0.3, 0.0], [0.0, 0.01]]])
    kernels = NormalMixture(np.array([0.7, 0.3]), np.array([[0.4, 0.0], [-1.5, 0.0]]), covariance)
    law = jax.tree.map(
        jax.numpy.asarray, HollowMixture(kernels, np.array([[0.8, -0.2], [-0.2, 0.5]]))
    )
    axis, width = np.linspace(-7, 7, 560, retstep=True)
    z = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    mass = np.array(law.density(z)) * width**2

    assert mass.sum() == pytest.approx(1, abs=1e-8)
    assert_allclose(law.signed().density(z) * width**2, mass, atol=1e-14)
    whole = law.matched().merged()
    assert_allclose(whole.mean[0], mass @ z, atol=1e-7)
    assert_allclose(whole.covariance[0], np.cov(z.T, aweights=mass, ddof=0), atol=1e-7)
    for size in (0.7, 1.5, 2.5):
        exact = mass[np.linalg.norm(z, axis=1) > size].sum()
        assert law.share_above(size, np.eye(2)) == pytest.approx(exact, abs=0.005)
    draws = np.array(jax.jit(jax.vmap(law.sample))(jax.random.split(jax.random.key(0), 20_000)))
    assert (np.abs((draws**2).mean(0) - mass @ z**2) < 4 * stats.sem(draws**2)).all()


def test_clusters_are_found_where_there_are_some_and_not_in_round_tails():
    case = rotating(3)
    frame = measure_vectors(read(case.simulate(2000, seed=2), case.dt))
    found = frame.clusters @ frame.hole.T
    assert_allclose(
        found[np.argsort(-found[:, 0])], [mean for _, mean, _ in case.kernels], atol=0.5
    )
    round_tails = stats.multivariate_t(np.zeros(2), df=3, seed=0).rvs(3000).cumsum(0)
    assert not len(measure_vectors(read(round_tails)).clusters)


def test_the_frame_follows_the_units_of_each_coordinate():
    path, units = rotating(2).simulate(1000, seed=2, length=1000)[0], np.array([1e6, 1e-3])
    one, other = measure_vectors(read(path)), measure_vectors(read((path + 50) * units))
    assert_allclose(other.hole, units[:, None] * one.hole, rtol=1e-6)
    assert_allclose(other.clusters, one.clusters, rtol=1e-6)


def test_a_fixed_scale_and_domain_ignore_the_data():
    series = np.random.default_rng(0).normal(size=(2, 99, 2))
    frames = [measure_vectors(read(x), scale=(0.5, 2.0), domain=(-9, 9)) for x in series]
    jax.tree.map(assert_allclose, *frames)
