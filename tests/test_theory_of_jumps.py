"""The jump-diffusion paper's quantities, against their exact values."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jdbayes as jd
from jdbayes import theory


def ou(pull, rate=0.0, mean=0.0, sd=1.0):
    return jd.Process(lambda x: -pull * x, 1.0, rate, dist.Normal(mean, sd) if rate else None)


M0, M1 = ou(1, 1, 0.5, 0.5), ou(1.5, 2, 0, 1)


def test_raw_and_compensated_drift_convert_both_ways():
    assert_allclose(M0.compensated_drift([0.0, 2.0]), np.array([0, -2]) + 0.3012279860)  # T16
    same = jd.Process.from_compensated(lambda x: 0.301227986 - x, rate=1.0, sizes=M0.sizes)
    assert_allclose(same.simulate(20, 0.5), M0.simulate(20, 0.5), atol=1e-7)


def test_kl_rates():
    assert_allclose(theory.kl_rate(M0, M1), 0.875, rtol=1e-4)  # T17
    assert_allclose(theory.kl_rate(M0, ou(1, 2, 0, 1)), 0.75, rtol=1e-6)
    split = (0.5 * 0.5 + 0.301227986) ** 2 + 0.25 * 0.75 + 0.301227986**2 + 0.75
    assert_allclose(theory.split_kl_rate(M0, M1), split, rtol=1e-4)
    assert theory.kl_rate(M0, M0) == 0
    assert theory.kl_rate(M0, ou(1)) == theory.kl_rate(M0, jd.Process(sigma=2.0)) == np.inf


@pytest.mark.parametrize(
    ("truth", "other", "exact", "bound"),
    [
        (M0, M1, 0.1004267344, 0.4375),  # T18
        (ou(1), ou(1.5), 0.0279984325, 0.03125),  # T19
        (ou(1, 0.1, 0, 2), ou(1, 2, 0, 2), 0.2976076222, 0.8002133863),  # T21
    ],
)
def test_the_kl_between_transitions_is_exact_and_under_its_bound(truth, other, exact, bound):
    assert_allclose(theory.transition_kl(truth, other, 0.5), exact, atol=2e-4)
    assert_allclose(0.5 * theory.kl_rate(truth, other), bound, rtol=2e-4)


def test_a_kl_rate_counts_both_wells_however_high_the_barrier():
    wells = jd.Process(lambda x: x * (9 - x**2))
    pushed = jd.Process(lambda x: x * (9 - x**2) + jnp.tanh(5 * x) + 1)
    assert_allclose(theory.kl_rate(wells, pushed), 1.0, rtol=0.05)


def test_a_kl_rate_in_the_plane():
    turned = np.array([[1.0, 1.0], [-1.0, 1.0]])
    truth = jd.Process(lambda x: -x, dimension=2)
    assert_allclose(theory.kl_rate(truth, jd.Process(lambda x: -turned @ x)), 0.5, rtol=0.03)


def test_jump_functions_that_are_close_need_not_be_close_in_kl():
    parts = {"drift": lambda x: -x, "rate": 1.0, "sizes": dist.Uniform(1.0, 2.0)}
    rippled = jd.Process(**parts, jump=lambda x, z: z + jnp.sin(4 * np.pi * z) / (8 * np.pi))
    assert_allclose(theory.kl_rate(jd.Process(**parts), rippled), 0.0646381320, rtol=1e-4)


def test_the_semigroup_and_the_weak_distance():
    assert_allclose(theory.semigroup(M0, jnp.cos, 0.3, 0.5), 0.7428334911, atol=2e-5)  # T20
    assert_allclose(theory.weak_distance(M0, M1, 0.5, jnp.cos), 0.0837881420, atol=1e-4)
    assert 0.0837 / 2 < theory.weak_distance(M0, M1, 0.5) < 1
    plane = jd.Process(lambda x: -x, dimension=2)
    exact = np.cos(1.5 * np.exp(-0.5)) * np.exp(-(1 - np.exp(-1)) / 2)
    assert abs(theory.semigroup(plane, lambda x: jnp.cos(x.sum()), [1.0, 0.5], 0.5) - exact) < 0.04


def test_the_constant_of_lemma_3_is_the_least_that_its_inequality_allows():
    beta, c = np.meshgrid(np.linspace(1e-3, 1, 1500), np.linspace(1e-3, 2, 1500))
    allowed = (1 + beta) * (beta * 2 * (1 + np.sqrt(3)) + beta * 2 + c) <= 2
    least = (2 * (1 + beta) * (1 / (c * 0.5) + 1 / beta))[allowed].min()
    assert_allclose(theory.lipschitz_constant(4, 3, 0.5), least, rtol=2e-3)


def test_girsanov_ratios_are_those_of_the_steps_and_the_jumps():
    rng, h = np.random.default_rng(0), 0.01
    jumps = rng.normal(size=300) * (rng.random(300) < 0.03)
    path = np.append(0, np.cumsum(rng.normal(0, 0.1, 300) + jumps))

    def exact(pull, rate, mean, sd):
        steps = stats.norm.logpdf(np.diff(path) - jumps, -pull * path[:-1] * h, 0.1).sum()
        return steps - 3 * rate + np.log(rate * stats.norm.pdf(jumps[jumps != 0], mean, sd)).sum()

    ratio = np.subtract(*(theory.path_log_likelihood(p, path, h, jumps) for p in (M0, M1)))
    assert_allclose(ratio, exact(1, 1, 0.5, 0.5) - exact(1.5, 2, 0, 1))


def test_lamperti_maps_data_drift_and_jumps_both_ways(float64):
    cir = jd.Process(lambda y: 2 * (1 - y), lambda y: 0.5 * jnp.sqrt(y), 1.0, dist.Normal(0.5, 0.1))
    change, at = theory.Lamperti(cir.sigma, origin=1.0), np.array([3.0 - 4])  # q(1) is 4
    unit, y = change.to_unit(cir), np.array([0.02, 0.5, np.nan, 9.0])
    assert_allclose(change.forward(y), 4 * np.sqrt(y) - 4, atol=1e-8)
    assert_allclose(change.inverse(change.forward(y)), y, rtol=1e-6)
    assert_allclose(unit.drift_at(at), 2.1666666667, rtol=1e-8)  # T23
    assert_allclose(unit.jump_at(at, np.array([0.5])), 1.1231056256, rtol=1e-8)
    back = change.from_unit(unit)
    assert_allclose(back.drift_at(y[1:2]), 1.0, rtol=1e-6)
    assert_allclose(back.jump_at(y[1:2], np.array([0.5])), 0.5, rtol=1e-6)
    growth = jd.Process(lambda y: 0.1 * y, lambda y: 0.3 * y)
    assert_allclose(
        theory.Lamperti(growth.sigma, 1.0).to_unit(growth).drift_at(at), 0.1833333333
    )  # T24


def test_lamperti_in_the_plane_needs_its_condition():
    sheared = theory.Lamperti(lambda y: jnp.array([[1, 0], [-2 * y[0], 1]]), origin=[0.0, 0.0])
    assert_allclose(sheared.forward([[1.5, 1.0]]), [[1.5, 3.25]])
    with pytest.raises(ValueError, match="not gradients"):
        theory.Lamperti(lambda y: jnp.eye(2) * jnp.exp(y[0]), origin=[0.0, 0.0])
    with pytest.raises(ValueError, match="Pass origin="):
        theory.Lamperti(jnp.sqrt)


def test_lamperti_holds_far_out_and_refuses_what_it_cannot_map():
    logs = theory.Lamperti(lambda y: 0.3 * y, origin=1.0)
    assert_allclose(logs.forward([1e-4, 1e6]), np.log([1e-4, 1e6]) / 0.3, rtol=1e-4)
    with pytest.raises(ValueError, match="on the way"):
        logs.forward([2.0, -1.0])
    with pytest.raises(ValueError, match="beyond the image"):
        theory.Lamperti(jnp.sqrt, origin=1.0).inverse(-3.0)
    with pytest.raises(ValueError, match="with this sigma"):
        logs.to_unit(M0)


def test_prior_mass_reaches_a_small_exact_value():
    pulls = jd.priors.Formula(lambda x, a, b: a - b * x, a=dist.Normal(2, 1), b=dist.Normal(3, 0.7))
    found = theory.prior_mass(jd.models.unit_jump_diffusion(drift=pulls, sizes=None), ou(1), 1e-3)
    # R = a^2 / 2 + (b - 1)^2 / 4, so the neighbourhood is a small ellipse.
    exact = np.pi * np.sqrt(8) * 1e-3 * stats.norm.pdf(0, 2, 1) * stats.norm.pdf(1, 3, 0.7)
    assert abs(found.mass - exact) < 4 * found.standard_error < exact


def refuted(conditions):
    return {number for number, verdict in conditions.items() if verdict.status == "refuted"}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"drift": jd.priors.Net()},
        {"jump": jd.priors.MonotoneJump()},
        {"sizes": jd.priors.ExponentiatedDensity()},
    ],
)
def test_the_papers_priors_are_certified(options):
    for d in (1, 2):
        conditions = theory.check_conditions(jd.models.unit_jump_diffusion(**options), d)
        assert conditions.holds
        assert conditions[11].constant == 5


@pytest.mark.parametrize(
    ("model", "numbers"),
    [
        (jd.models.unit_jump_diffusion(drift=jd.priors.WaveletDrift()), {1}),
        (jd.models.unit_jump_diffusion(sizes=dist.Normal(0, 1)), {7, 11}),
        (jd.models.unit_jump_diffusion(rate=dist.Exponential(1)), {11}),
        (jd.models.unit_jump_diffusion(sigma=jnp.sqrt), {0}),
        (jd.models.merton(), {0, 2, 7, 11}),
        (jd.models.jump_diffusion(), {0, 1, 7, 11}),
    ],
)
def test_other_priors_are_refuted_with_a_witness(model, numbers):
    conditions = theory.check_conditions(model)
    assert not conditions.holds
    assert refuted(conditions) == numbers
    assert "witness" in repr(conditions)


@pytest.mark.parametrize(
    ("process", "numbers"),
    [
        (jd.Process(lambda x: x - x**3), {3}),
        (jd.Process(lambda x: -x - jnp.sign(x - 1)), {3}),
        (jd.Process(lambda x: -jnp.tanh(x)), {5}),
        (jd.Process(lambda x: -x, 2.0, 1.0, dist.Cauchy()), {0, 6}),
        (jd.Process(lambda x: -x + jnp.sin(x)), set()),
    ],
)
def test_a_search_refutes_a_process_and_never_certifies_it(process, numbers):
    conditions = theory.check_conditions(process)
    assert refuted(conditions) == numbers
    assert not conditions.holds


def test_a_function_of_the_users_is_not_taken_on_trust():
    for options, number in (({"sigma": jnp.cosh}, 0), ({"rate": lambda x: 1 + x**2}, 11)):
        conditions = theory.check_conditions(jd.models.unit_jump_diffusion(**options))
        assert conditions[number].status == "unknown"


def test_a_linear_process_is_certified_with_its_constants():
    conditions = theory.check_conditions(M1)
    assert conditions.holds
    assert [conditions[number].constant for number in (3, 5, 6)] == [2.25, 0.75, 2]
