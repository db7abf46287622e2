"""Chains that start in the wrong place must end with the posterior of a plain fit."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from tqdm import tqdm

import jdbayes as jd
from jdbayes.inference.attempt import Attempt
from jdbayes.inference.placement import Placement

pytestmark = pytest.mark.usefixtures("float64")


def attempt(plan, seed, coarser=None):
    bar = tqdm(disable=True)
    return Attempt(plan, plan.target, Placement(4), np.random.default_rng(seed), bar, coarser)


def sds_off(own, fit):
    ours, theirs = jd.DiffusionFit(own.run).sigma(0.0).values, fit.sigma(0.0).values
    return abs(ours.mean() - theirs.mean()) / theirs.std()


@pytest.fixture(scope="module")
def plan(well_fit):
    with jax.enable_x64(True):
        return well_fit._run.space.model.plan(well_fit.transitions)


@pytest.fixture(scope="module")
def astray(plan):
    """Chains on a grid whose error raises sigma."""
    slope, target = np.zeros(plan.space.size), plan.target
    slope[plan.space.whitening.slices()["sigma_log_level"]] = 300.0
    tilt = target.tilt._replace(slope=slope, jump_slope=0 * target.tilt.jump_slope, limit=1e15)
    with jax.enable_x64(True):
        own = attempt(plan, 0)
        own.chains.switch_to(replace(target, tilt=tilt))
        own.chains.run(30, adapt=True)
        own.begin(100)
    return own


def test_chains_taken_over_from_a_grid_in_error_forget_it(well_fit, plan, astray):
    assert sds_off(astray, well_fit) > 2
    later = attempt(plan, 1, astray.chains)
    assert later.chains.tuning is astray.chains.tuning
    later.begin(150)
    assert sds_off(later, well_fit) < 4 * np.sqrt(1 / 200 + 1 / 400)


def test_draws_from_before_the_chains_settled_are_dropped(well_fit, plan, astray):
    own = attempt(plan, 2, astray.chains)
    own.begin(200)
    own._keep(astray.draws, own.draws)
    own.converge()
    assert own.run.diagnostics.mixed
    assert sds_off(own, well_fit) < 4 * np.sqrt(2 / 400)
