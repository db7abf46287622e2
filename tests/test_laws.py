"""Laws on a compact set, jump functions, and known small jumps."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jdbayes as jd
from jdbayes.laws.compact import ExponentiatedLaw, JumpSet, TruncatedMixture
from jdbayes.likelihoods import step

pytestmark = pytest.mark.usefixtures("float64")
SIDES = JumpSet(0.5, 2.0, 1)


def mixture(d):
    means = np.random.default_rng(d).uniform(-2, 2, (3, d))
    return TruncatedMixture(
        np.array([0.5, 0.3, 0.2]), jnp.array(means), jnp.array([0.4, 0.7, 2.0]), JumpSet(0.5, 2, d)
    )


def draws_of(law, count=40_000):
    return np.asarray(jax.jit(jax.vmap(law.sample))(jax.random.split(jax.random.key(0), count)))


def test_normalisers_and_the_convolution_are_exact():
    kernel = TruncatedMixture(np.ones(1), np.ones((1, 1)), np.full(1, 0.5), SIDES)
    assert_allclose(sum(SIDES.masses(np.ones(1), 0.5)), 0.8199445112, atol=1e-10)  # T25
    blurred = kernel.log_blurred(np.array([[0.7]]), np.array([[0.1]]))
    assert_allclose(np.exp(blurred), 0.6201179676, atol=1e-10)
    assert_allclose(jd.theory.shell_mass([1, 0.5], 4, 0.5, 2), 0.8898660783, atol=1e-10)  # T26
    far = stats.norm.sf(25) - stats.norm.sf(100)
    assert_allclose(sum(SIDES.masses(np.zeros(1), 0.02)), 2 * far, rtol=1e-9)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("kind", ["mixture", "exponent"])
def test_draws_density_and_kernels_describe_one_law(kind, d):
    law = mixture(d)
    if kind == "exponent":
        law = ExponentiatedLaw(lambda z: jnp.sin(2 * z).sum(), law.support)
    draws, rule = draws_of(law), law.support.rule(2)
    density, matched = jax.jit(lambda: (law.density(rule.points), law.matched()))()
    assert law.support.holds(draws).all()
    assert_allclose(rule.weight @ density, 1, atol=1e-4)
    for power, of_kernels in ((1, matched.weight @ matched.mean), (2, matched.mean_square())):
        exact = (rule.weight * density) @ rule.points**power
        assert_allclose(of_kernels, exact, atol=1e-4)
        assert (np.abs((draws**power).mean(0) - exact) < 4 * stats.sem(draws**power)).all()


def test_a_mixture_of_many_coordinates_has_a_small_rule_and_other_laws_are_refused():
    draws, (points, weight, *_) = draws_of(law := mixture(5)), jax.jit(lambda: law.cloud(3))()
    assert len(points) < 10_000
    for of in (lambda z: z, lambda z: z**2, lambda z: np.linalg.norm(z, axis=1) < 2):
        assert (np.abs(weight @ of(points) - of(draws).mean(0)) < 4 * stats.sem(of(draws))).all()
    with pytest.raises(ValueError, match="default sizes"):
        ExponentiatedLaw(jnp.sum, law.support).cloud()


def test_a_short_step_in_the_plane_is_the_truncated_law_blurred():
    law, h = mixture(2), 0.02
    process, rule = jd.Process(rate=1e-3, sizes=law), law.support.rule(4)
    ends = np.array([[1.0, 0.4], [-2.1, 1.5], [0.3, -0.9]])
    whole, quiet = jax.jit(lambda: step.log_terms(process, 0 * ends, ends, h))()
    blur = stats.norm.pdf(ends[:, None], rule.points, np.sqrt(h)).prod(-1)
    exact = 1e-3 * h * blur @ (rule.weight * law.density(rule.points))
    assert_allclose(np.exp(whole) - np.exp(quiet), exact, rtol=1e-3)


def test_a_jump_function_pushes_its_marks_forward():
    folded = jd.Process(rate=1, sizes=dist.Uniform(0.25, 2.75), jump=lambda x, z: 2 + jnp.sin(z))
    assert_allclose(folded.levy_density([2.5, 3.1]), [0.9237604307, 0], atol=1e-9)  # T27
    turned = np.array([[1.0, 0.5], [-0.3, 2.0]])
    plane = jd.Process(rate=2, sizes=dist.Normal(np.ones(2)), jump=lambda x, z: turned @ z + x)
    exact = stats.multivariate_normal(turned.sum(1) + 0.5, turned @ turned.T).pdf([1.0, 2.0])
    assert_allclose(plane.levy_density([1.0, 2.0], 0.5), 2 * exact)


def test_the_marks_tell_the_dimension():
    process = jd.Process(rate=1, sizes=dist.Normal(np.ones(2)), jump=lambda x, z: z * jnp.cos(x))
    assert process.coordinates() == 2


def test_marks_that_the_state_rescales_match_the_rescaled_law():
    def shift(x):
        return 1 + 0.4 * jnp.tanh(x)

    parts = {"drift": lambda x: -x, "rate": 1.0}
    pushed = jd.Process(**parts, sizes=dist.Normal(1, 0.4), jump=lambda x, z: -shift(x) * z)
    direct = jd.Process(**parts, sizes=lambda x: dist.Normal(-shift(x), 0.4 * shift(x)))
    x, y = np.meshgrid([-1.0, 0.5], np.linspace(-3, 1.5, 7))
    assert_allclose(*(p.transition_logpdf(x, y, 0.5) for p in (pushed, direct)), atol=4e-3)
    paths = (p.simulate(20_000, 2.0, seed, substeps=4) for seed, p in enumerate((pushed, direct)))
    assert stats.ks_2samp(*(path[::2] for path in paths)).pvalue > 1e-3


def test_known_small_jumps_have_the_exact_variance_and_rate():
    jumps = jd.TruncatedStable(cutoff=0.1)
    process = jd.Process(known_jumps=jumps).finite(1.0)
    assert_allclose(process.sigma_at(np.zeros(1)) ** 2 - 1, 1.2649110641)  # T28
    assert_allclose(process.rate_at(np.zeros(1)), 40.8303688022)


def test_known_small_jumps_follow_their_characteristic_function():
    jumps = jd.TruncatedStable(alpha=1.2, scale=0.3, reach=2.0, skew=0.6)
    process = jd.Process(0.2, 1.0, 0.5, dist.Normal(1.0, 0.3), known_jumps=jumps)
    (u, du), dt = np.linspace(-12, 12, 601, retstep=True), 0.5
    edges = np.geomspace(2.0**-27, 2, 2801)
    size, widths = np.sqrt(edges[1:] * edges[:-1]), np.diff(edges)
    exponent = 0.2j * u - u**2 / 2 + 0.5 * (np.exp(1j * u - 0.045 * u**2) - 1)
    for side in (-1, 1):
        angle = 1j * side * u[:, None] * size
        exponent += (np.expm1(angle) - angle * (size <= 1)) @ (
            0.3 * (1 + 0.6 * side) * size**-2.2 * widths
        )
    y = np.linspace(-2.5, 4, 9)
    exact = (np.exp(dt * exponent - 1j * u * y[:, None]).sum(1) * du / (2 * np.pi)).real
    assert_allclose(process.transition_logpdf(0.0, y, dt), np.log(exact), atol=0.01)
    waves = np.exp(1j * np.diff(process.simulate(40_000, dt, substeps=1))[:, None] * u[[315, 335]])
    assert (np.abs(waves.mean(0) - np.exp(dt * exponent[[315, 335]])) < 4 / 200).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: jd.TruncatedStable(alpha=2), "alpha must be under 2"),
        (lambda: jd.TruncatedStable(cutoff=1.5), "cutoff must be under reach"),
        (lambda: jd.Process(jump=lambda x, z: z), "law of z"),
        (lambda: jd.Process(known_jumps=dist.Normal()), "TruncatedStable"),
    ],
)
def test_bad_jumps_are_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
