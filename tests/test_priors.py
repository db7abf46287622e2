import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers
from scipy import stats
from scipy.interpolate import BSpline

import jdbayes as jd
from jdbayes.observations import read
from jdbayes.priors.frame import measure
from jdbayes.priors.kernels import LogMasses, Shapes
from jdbayes.priors.spline import spline

pytestmark = pytest.mark.usefixtures("float64")
WALK = np.random.default_rng(0).standard_t(3, 600).cumsum()
FRAME = measure(read(WALK, 0.5))


def prior_draws(model, question, frame=FRAME, count=200):
    def one(key):
        return question(handlers.seed(model.prior, key)(frame))

    return jax.device_get(jax.jit(jax.vmap(one))(jax.random.split(jax.random.key(0), count)))


def assert_is_the_law_of(law, to_parts, marginals):
    """Its draws map to independent `marginals`, and its density is theirs times the Jacobian."""
    draws = jax.jit(lambda: law.sample(jax.random.key(0), (2000,)))()
    parts = np.array(jax.jit(jax.vmap(to_parts))(draws))
    for column, marginal in zip(parts.T, marginals, strict=True):
        assert stats.kstest(column, marginal.cdf).pvalue > 1e-3 / len(marginals)
    jacobian = jax.jit(jax.vmap(jax.jacfwd(to_parts)))(draws[:20]).reshape(20, len(marginals), -1)
    exact = sum(m.logpdf(column) for column, m in zip(parts[:20].T, marginals, strict=True))
    assert_allclose(
        jax.jit(lambda v: law.log_prob(v))(draws[:20]), exact + np.linalg.slogdet(jacobian)[1]
    )


def test_masses_are_a_total_times_stick_breaking_weights():
    law = LogMasses(2.0, np.array([[0.2, 0.2], [0.9, 0.9], [1.0, 1.0]]))

    def total_and_breaks(value):
        masses = jnp.exp(law.natural(value)[0].ravel())
        remaining = jnp.cumsum(masses[::-1])[::-1]
        return jnp.r_[remaining[0], (masses / remaining)[:-1]]

    marginals = [stats.lognorm(2.0, scale=0.03)] + 5 * [stats.beta(1, 2.0)]
    assert_is_the_law_of(law, total_and_breaks, marginals)


def test_shapes_are_independent_normals():
    loc = np.linspace(-2, 1, 12).reshape(2, 3, 2)
    law = Shapes(loc, 0.4, np.array([[0.7, 0.1], [0.2, 0.3], [0.1, 0.6]]))
    marginals = [stats.norm(mean, 0.4) for mean in loc.ravel()]
    assert_is_the_law_of(law, lambda value: law.natural(value)[0].ravel(), marginals)


def test_spline_matches_scipy():
    controls, at = np.random.default_rng(0).normal(size=12), np.linspace(0, 1, 50)
    assert_allclose(spline(controls, at), BSpline((np.arange(16) - 3) / 9, controls, 3)(at))


def test_every_drift_is_continuous_and_turns_inward():
    width = FRAME.high - FRAME.low
    x = np.array([FRAME.low - 1e-9, FRAME.low + 1e-9, FRAME.high - 1e-9, FRAME.high + 1e-9])
    x = np.r_[x, np.array([-2e6, -1e6, 1e6, 2e6]) * width]
    drift = prior_draws(jd.models.jump_diffusion(), lambda p: jax.vmap(p.drift)(x))
    assert_allclose(drift[:, [0, 2]], drift[:, [1, 3]], atol=1e-5)
    assert (drift[:, 4:] * x[4:] < 0).all()
    slopes = (drift[:, [5, 7]] - drift[:, [4, 6]]) / (1e6 * width)
    log_tails = np.log(-slopes * FRAME.dt * (FRAME.spread / FRAME.change) ** 2)
    assert stats.kstest(log_tails.ravel(), "norm").pvalue > 1e-3


def test_jumps_keep_away_from_the_origin():
    model, state = jd.models.jump_diffusion(edge=3.0), jnp.array([FRAME.centre])
    frame = measure(read(WALK, 0.5), edge=3.0)

    def question(process):
        sizes = process.sizes_at(state)
        return jnp.abs(sizes.mean).min(), 1 - sizes.share_above(0.6)

    nearest, inner_share = prior_draws(model, question, frame)
    assert nearest.min() >= 3.0
    assert inner_share.max() < stats.norm.cdf(-0.8 / 0.46)


def test_parts_can_be_known_or_absent():
    model = jd.models.jump_diffusion(drift=None, sigma=jnp.cosh, rate=0.7, sizes=dist.Normal(2, 1))

    def question(p):
        x = jnp.ones(1)
        return p.drift_at(x)[0], p.sigma_at(x)[0, 0], p.rate_at(x), p.sizes_at(x).share_above(0.0)

    assert_allclose(np.ravel(prior_draws(model, question, count=1)), [0, np.cosh(1), 0.7, 1])
    for nothing in ({"rate": None}, {"rate": 0}, {"sizes": None}):
        assert not prior_draws(jd.models.jump_diffusion(**nothing), lambda p: p.has_jumps, count=1)


@pytest.mark.parametrize("side", [1, -1])
def test_a_few_stragglers_do_not_drag_the_anchor_away(side):
    """As when prices, whose noise grows with their level, are now and then negative."""
    rng = np.random.default_rng(0)
    x = np.append(rng.exponential(100, 5000), rng.uniform(-60, 0, 10))
    y = x + 0.1 * np.hypot(x, 10) * rng.standard_normal(len(x))
    frame, states = measure(read(list(side * np.c_[x, y]))), np.array([-50.0, 0, 20, 200])
    assert_allclose(frame.step_at(side * states), 0.1 * np.hypot(states, 10), rtol=0.35)


def test_a_fixed_scale_and_domain_ignore_the_data():
    one, other = (measure(read(x), scale=0.5, domain=(-9, 9)) for x in (WALK, np.sin(WALK[:99])))
    jax.tree.map(assert_allclose, one, other)


@pytest.mark.parametrize(
    "options",
    [
        {"sigma": None},
        {"sigma": -1},
        {"sigma": dist.Normal()},
        {"rate": "wavelet"},
        {"drift": jd.priors.WaveletFactor()},
        {"sizes": 2.0},
        {"sigma": np.ones((2, 2))},
        {"scale": [1, -1]},
        {"edge": 0},
        {"domain": (1, 0)},
        {"levels": 30},
    ],
)
def test_bad_parts_are_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must"):
        jd.models.jump_diffusion(**options)


@pytest.mark.parametrize(
    ("prior", "name"),
    [
        (jd.priors.WaveletDrift, "amplitude"),
        (jd.priors.WaveletFactor, "amplitude"),
        (jd.priors.WaveletDrift, "smoothness"),
        (jd.priors.WaveletFactor, "smoothness"),
        (jd.priors.WaveletFactor, "most"),
        (jd.priors.StickBreakingMixture, "most_per_step"),
    ],
)
def test_a_prior_refuses_a_scale_of_zero(prior, name):
    with pytest.raises(ValueError, match=f"{name} must"):
        prior(**{name: 0})
