"""Hops, on a posterior with two unequal modes that lie apart in one slanting direction."""

import numpy as np
from scipy import stats

from jdbayes.inference.hops import Hop
from jdbayes.inference.metropolis import State
from jdbayes.inference.tuning import Tuning

SIZE, SHARE = 10, 0.3
TURN = stats.ortho_group.rvs(SIZE, random_state=0)
MODES = stats.norm(-3, 0.5), stats.norm(3, 1.0)


def draws(in_first, rng):
    v = rng.standard_normal((*in_first.shape, SIZE))
    v[..., 0] = np.where(in_first, -3 + 0.5 * v[..., 0], 3 + v[..., 0])
    return v @ TURN.T


def potential(z):
    v = z @ TURN
    along = SHARE * MODES[0].pdf(v[:, 0]) + (1 - SHARE) * MODES[1].pdf(v[:, 0])
    return (v[:, 1:] ** 2).sum(1) / 2 - np.log(along)


def test_hops_learned_from_unbalanced_chains_cross_between_modes_and_keep_their_shares():
    rng = np.random.default_rng(0)
    past = draws(np.repeat(rng.random((4, 10)) < 0.6, 40, axis=1), rng)
    # Another direction is slower still, but no reported quantity depends on it.
    past += np.outer(np.repeat(rng.normal(0, 3, 4), 400), TURN[:, 1]).reshape(past.shape)
    hop = Hop.of(past, past @ TURN[:, [0, 2]], Tuning.of(np.eye(SIZE)))
    start = draws(rng.random(4000) < SHARE, rng)
    state, rngs = State(start, potential(start)), rng.spawn(len(start))
    for _ in range(10):
        state = hop.moved(state, potential, rngs)
    before, after = start @ TURN, state.z @ TURN
    assert np.mean((before[:, 0] < 0) != (after[:, 0] < 0)) > SHARE * (1 - SHARE)
    change = np.hstack([after, after**2]) - np.hstack([before, before**2])
    assert (np.abs(change.mean(0)) < 4 * stats.sem(change)).all()
