"""Shadows, against the Poisson series of a process in the plane with constant coefficients."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import jdbayes as jd
from jdbayes.compiled_code import compiled
from jdbayes.inference.shadows import path_or_shadow, with_shadows
from jdbayes.likelihoods.bridge import Skeletons
from jdbayes.likelihoods.skeleton import ImputedSkeleton
from jdbayes.likelihoods.survey import survey
from jdbayes.process import Known

COPIES, SUBSTEPS, RATE = 4000, 3, 0.2
MOVE, MEAN, SD = np.array([2.0, 0.5]), np.array([2.5, 0.0]), 0.7
SOURCE, NOTHING = Known(jd.Process(0.0, 1.0, RATE, dist.Normal(MEAN, SD))), np.zeros(0)


@compiled
def sums_and_choices(likelihood, now, key):
    dynamics, keys = SOURCE.dynamics(NOTHING), jax.random.split(key)
    bridge = with_shadows(likelihood, now, keys[0])
    weights, odds = likelihood.given(bridge).log_weights_and_odds(dynamics)
    kept = path_or_shadow(likelihood, dynamics, now, bridge, keys[1])
    flags = likelihood.paths.layout.per_path(1 * kept.jumps)
    return jnp.exp(weights + jax.nn.softplus(odds))[:COPIES], flags[:COPIES]


@pytest.mark.parametrize("flags", [0, 1, 2])
def test_a_path_and_its_shadow_share_out_the_density(float64, flags):
    x, rng = np.zeros((COPIES, 2)), np.random.default_rng(0)
    seen = survey(SOURCE, NOTHING, x, x + MOVE, 1.0)
    likelihood = ImputedSkeleton.build(None, seen, np.full(COPIES, SUBSTEPS))
    likelihood = replace(likelihood, capacity=2 * COPIES)
    layout, order = likelihood.paths.layout, rng.random((COPIES, SUBSTEPS)).argsort(1)
    jumps = layout.spread((order < flags).ravel())
    now = Skeletons(jumps, rng.standard_normal(layout.ahead.shape), rng.random(len(jumps)))
    sums, kept = map(np.asarray, sums_and_choices(likelihood, now, jax.random.key(0)))
    if flags == 2:
        assert (kept == 2).all()
        return
    count = np.arange(6)[:, None]
    terms = stats.norm.pdf(MOVE, count * MEAN, np.sqrt(1 + count * SD**2)).prod(1)
    terms *= stats.poisson.pmf(count[:, 0], RATE)
    in_one_substep = terms[1:] @ (1 / SUBSTEPS) ** np.arange(5)
    for own, exact in enumerate([terms[0], in_one_substep]):
        found = SUBSTEPS**flags * sums * (kept == own)
        assert abs(found.mean() - exact) < 4 * stats.sem(found) < 0.12 * exact


def test_no_shadow_is_cast_near_where_the_process_is_not_defined(float64):
    process = jd.Process(0.0, lambda x: jnp.diag(jnp.sqrt(x)), RATE, dist.Normal(MEAN / 2, SD))
    x = np.array([[0.5, 0.5], [30.0, 0.5], [30.0, 30.0]])
    seen = survey(Known(process), NOTHING, x, x + 0.2, 1.0)
    assert (seen.jump_probability > 0.01).all()
    index = ImputedSkeleton.build(None, seen, np.full(3, SUBSTEPS)).doubtful.index
    assert list(index[index < 3]) == [2]


def test_jumps_that_are_plain_to_see_have_no_shadows(float64):
    x = np.zeros((COPIES, 2))
    seen = survey(SOURCE, NOTHING, x, x + np.resize([2.5 * MEAN, 2 * MEAN, 0 * MEAN], x.shape), 1.0)
    assert ImputedSkeleton.build(None, seen, np.full(COPIES, SUBSTEPS)).doubtful is None
