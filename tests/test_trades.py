"""Trades between the jump mixture's kernels, on chains that start at exact posterior draws."""

import jax
import numpy as np
from scipy import special

import jdbayes as jd
from jdbayes.inference.metropolis import State
from jdbayes.inference.trades import Trades
from jdbayes.posterior.coordinates import prior_draw
from jdbayes.posterior.mode import Laplace
from jdbayes.posterior.plan import Plan
from jdbayes.posterior.target import Space, Target

CHAINS = 300


def test_trades_move_the_kernels_and_keep_the_posterior(float64):
    sizes = jd.priors.StickBreakingMixture(rungs=2)
    model = jd.models.jump_diffusion(
        drift=None, sigma=1.0, rate="constant", sizes=sizes, jump_scale=None
    )
    rng = np.random.default_rng(0)
    data = model.read(rng.standard_normal(60).cumsum(0), "auto", 1.0, None, None, None, None)
    space = Space.non_centred(model, model.measure(data))
    loc, scale = (
        space.whitening.flat_loc,
        np.hstack(jax.tree.map(np.ravel, jax.tree.leaves(space.whitening.scale))),
    )

    def log_likelihood(theta):
        """Of a noisy look at the first kernel's size, which a trade's copy does not have."""
        kernels = space.process(theta).mixture_at(np.zeros(1)).matched()
        return -2 * (kernels.mean[0, 0] - 3) ** 2

    @jax.jit
    @jax.vmap
    def draw(key):
        theta = prior_draw(model, space.frame, key)
        return (theta - loc) / scale, log_likelihood(theta)

    @jax.jit
    @jax.vmap
    def potential(z):
        theta, log_prior = space.unwhiten(z)
        return -log_prior - log_likelihood(theta)

    proposed, log_weights = map(np.asarray, draw(jax.random.split(jax.random.key(0), 30_000)))
    start = rng.choice(proposed, CHAINS, p=special.softmax(log_weights))
    unit = np.eye(space.size)
    trades = Trades(Plan(data, Laplace(Target(space, None), 0 * loc, unit)), rng.spawn(CHAINS))
    state = State(start, np.asarray(potential(start)))
    for _ in range(12):
        state = trades.moved(state, unit, lambda z: np.asarray(potential(z)))

    before, after = (np.column_stack([z, z**2, potential(z)]) for z in (start, state[0]))
    change = after - before
    assert (np.abs(change.mean(0)) < 4 * change.std(0) / np.sqrt(CHAINS)).all()
    assert ((change.std(0) / before.std(0))[: space.size] > 0.7).all()
