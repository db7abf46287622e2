"""What keeps chains from crawling along a ridge, or from starting in a false mode."""

from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jdbayes as jd
from jdbayes.inference.nuts import nuts_step
from jdbayes.inference.tuning import Tuning
from jdbayes.posterior.coordinates import kernels_in_order, prior_draw
from jdbayes.posterior.mode import at_fixed_amplitudes, untangled
from jdbayes.posterior.plan import NEGLIGIBLE
from jdbayes.posterior.target import Space, Target, Tilt
from jdbayes.posterior.tilt import errors, tilted

CHAINS, SIZE, WIDTH, STEP = 2000, 20, 100.0, 0.6


class Ridge(NamedTuple):
    """Standard normals, but that the first is far wider and bends the second."""

    space = SimpleNamespace(unwhiten=lambda z: (z, 0.0))

    def given(self, bridge):
        return self

    def normals(self, z):
        along = z[..., :1] / WIDTH
        return jnp.concatenate([along, z[..., 1:2] - along**2, z[..., 2:]], -1)

    def potential(self, z):
        return (self.normals(z) ** 2).sum() / 2


def test_trajectories_that_pass_their_u_turn_keep_the_posterior_and_fly_along_a_ridge(float64):
    rng, ridge = np.random.default_rng(0), Ridge()
    z = (before := rng.standard_normal((CHAINS, SIZE))).copy()
    z[:, 0], z[:, 1] = WIDTH * before[:, 0], before[:, 1] + before[:, 0] ** 2
    state = z, *jax.vmap(jax.value_and_grad(ridge.potential))(z), np.full(CHAINS, STEP)
    keys = rng.integers(2**32, size=(CHAINS, 2), dtype=np.uint32)
    tuning = Tuning.of(0 * z[0], np.eye(SIZE), 1.0 * (np.arange(SIZE) > 0))
    tuning = tuning._replace(deepest=np.int64(5), turns=np.False_)
    after = np.asarray(ridge.normals(nuts_step(ridge, tuning, None, *state, keys)[0]))
    change = np.hstack([after - before, after**2 - before**2])
    assert (np.abs(change.mean(0)) < 4 * change.std(0) / np.sqrt(CHAINS)).all()
    # A free particle, from anywhere in one half of a tree of 32 points to anywhere in the other.
    squares, free = (WIDTH * change[:, 0] / STEP) ** 2, 16**2 + (16**2 - 1) / 6
    assert abs(squares.mean() - free) < 4 * squares.std() / np.sqrt(CHAINS)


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
