"""What keeps chains from starting in a false mode, or on a grid that is in error."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jdbayes as jd
from jdbayes.posterior.coordinates import kernels_in_order, prior_draw
from jdbayes.posterior.mode import at_fixed_amplitudes, untangled
from jdbayes.posterior.plan import NEGLIGIBLE
from jdbayes.posterior.target import Space, Target, Tilt
from jdbayes.posterior.tilt import errors, tilted


class SeenJumps(NamedTuple):
    """The likelihood of jumps that were seen as they are, in this much time."""

    sizes: np.ndarray
    time: float

    def log_likelihood(self, dynamics):
        rate, law = dynamics.rate_at(jnp.zeros(1)), dynamics.sizes_at(jnp.zeros(1))
        return jnp.log(rate * law.density(self.sizes) + 1e-300).sum() - rate * self.time


@pytest.fixture
def space(float64):
    sizes = jd.priors.StickBreakingMixture(rungs=3)
    model = jd.models.jump_diffusion(
        drift=None, sigma=1.0, rate="constant", sizes=sizes, jump_scale=None
    )
    series = np.random.default_rng(0).standard_normal(60).cumsum()
    return Space.non_centred(
        model, replace(model.measure(model.read(series, "auto", 1.0)), reach=12.0)
    )


def test_numbering_the_kernels_by_size_leaves_the_process_as_it_is(space):
    @jax.jit
    @jax.vmap
    def laws(key):
        theta = prior_draw(space.model, space.frame, key)
        ordered = kernels_in_order(space.model, space.frame, space.whitening.by_site(theta))
        both = theta, jax.flatten_util.ravel_pytree(ordered)[0]
        found = [space.process(own).sizes_at(np.zeros(1)) for own in both]
        return [
            (law.mean.reshape(-1, 2), law.density(np.linspace(-9, 9, 19)[:, None])) for law in found
        ]

    (means, density), (ordered, same) = laws(jax.random.split(jax.random.key(0), 100))
    assert (np.diff(np.abs(means), axis=1) < 0).any()
    assert (np.diff(np.abs(ordered), axis=1) >= 0).all()
    np.testing.assert_allclose(same, density, rtol=1e-8, atol=1e-300)


def test_a_search_that_crossed_two_kernels_ends_in_the_true_mode(space):
    rng = np.random.default_rng(1)
    sizes = np.r_[rng.normal(2.6, 0.5, 300), rng.normal(5.0, 0.8, 300)][:, None]
    target = Target(space, SeenJumps(sizes, 10_000.0))
    true = untangled(at_fixed_amplitudes(target))
    # With the sites' first two rungs exchanged, each kernel does the other's work.
    crossed = space.whitening.by_site(target.theta(true.mode))
    crossed = {
        name: np.array(v)[..., [1, 0, 2], :] if v.ndim > 1 else v for name, v in crossed.items()
    }
    start = jax.flatten_util.ravel_pytree(crossed)[0] - space.whitening.flat_loc
    false = at_fixed_amplitudes(target, np.asarray(start))
    least = target.evaluate(true.mode)[0]
    assert target.evaluate(false.mode)[0] > least + 3
    assert target.evaluate(untangled(false).mode)[0] == pytest.approx(least, abs=0.1)


def test_a_tilt_cancels_an_error_in_the_expected_jumps_at_draws_that_it_has_not_seen(space):
    rng = np.random.default_rng(1)
    sizes = np.r_[rng.normal(2.6, 0.5, 300), rng.normal(5.0, 0.8, 300)][:, None]
    laplace = at_fixed_amplitudes(reference := Target(space, SeenJumps(sizes, 10_000.0)))
    coarse = Target(space, SeenJumps(sizes, 10_300.0), Tilt.zero(space))
    seen, unseen = np.split(reference.theta(laplace.draws(60, rng)), [20])
    better = tilted(coarse, reference, seen, laplace.theta_spread(), 10_000)
    before, after = (errors(own, reference, unseen)[0].std() for own in (coarse, better))
    assert before > 2 * NEGLIGIBLE
    assert after < NEGLIGIBLE / 2
