"""The choice of grid."""

from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pytest

import jdbayes as jd
from benchmarks.cases import merton_logpdf, pairs
from jdbayes.observations import read
from jdbayes.posterior.grids import Grids
from jdbayes.posterior.target import Space

pytestmark = pytest.mark.usefixtures("float64")
DRIFT, SIGMA, RATE, JUMP = 0.05, 0.3, 0.1, (1.3, 0.2)


@pytest.fixture(scope="module")
def grids():
    """For Merton's process, seen for one exponential step from each of many starts."""
    rng = np.random.default_rng(0)
    x, steps = rng.uniform(-1, 1, 2000), rng.exponential(1.0, 2000)
    count = rng.poisson(RATE * steps)
    spread = np.sqrt(SIGMA**2 * steps + JUMP[1] ** 2 * count)
    y = x + rng.normal(DRIFT * steps + JUMP[0] * count, spread)
    data = read(list(np.c_[x, y]), times=list(np.c_[0 * x, steps]))
    model = jd.models.jump_diffusion()
    with jax.enable_x64(True):
        return Grids(data, Space.non_centred(model, model.measure(data)))


def test_the_first_grid_for_irregular_times_is_lean_and_has_the_exact_slopes(grids):
    grid, data = grids.first(), grids.transitions
    assert len(grid.weights) <= 6
    assert [table.calm for table in grid.short] == [False, True]

    @jax.jit
    def ours(drift, sigma, rate):
        return grid.log_likelihood(jd.Process(drift, sigma, rate, dist.Normal(*JUMP)))

    def exact(*coefficients):
        return merton_logpdf(data.y - data.x, data.step, *coefficients, *JUMP).sum()

    truth = np.array([DRIFT, SIGMA, RATE])
    assert ours(*truth) == pytest.approx(exact(*truth), abs=2e-3 * len(data))
    for nudge in np.diag(0.02 * truth):
        up, down = (ours(*at) - exact(*at) for at in (truth + nudge, truth - nudge))
        curvature = 2 * exact(*truth) - exact(*truth + nudge) - exact(*truth - nudge)
        assert abs(up - down) / 2 / np.sqrt(curvature) < 0.25  # in posterior sds, with no tilt


def test_a_matrix_is_replaced_when_the_fitted_sigma_is_much_smaller(grids):
    even = replace(grids, transitions=replace(grids.transitions, step=np.ones(2000)))
    grid, whitening = even.first(), grids.space.whitening
    theta, at = whitening.flat_loc, whitening.slices()["sigma_log_level"]
    assert not even.is_crowded(grid, theta)
    theta[at] = -np.log(3)
    assert even.is_crowded(grid, theta)
    finer = even.finer(grid, theta)
    assert not even.is_crowded(finer, theta)
    assert finer.widths.max() < grid.widths.max() / 2


@pytest.mark.parametrize("outlier", [330.0, -200.0])
def test_a_wild_value_leaves_the_rest_on_a_matrix(well, outlier):
    """One closed-form step, which a grid over the whole range would need, is far too coarse."""
    paths, model = well.simulate(2000, seed=5), jd.models.jump_diffusion()
    data = read([*paths, np.array([0.5, outlier, 0.4])], well.dt)
    grids = Grids(data, Space.non_centred(model, model.measure(data)))
    grid = grids.first()
    assert len(grid.nodes) == 64
    assert [table.weights.sum() for table in grid.short] == [2]
    bulk = jax.jit(lambda: replace(grid, short=()).log_likelihood(well.process()))()
    assert bulk == pytest.approx(well.logpdf(*pairs(paths)).sum(), abs=2e-3 * 2000)


def test_a_far_value_that_a_reference_can_span_is_checked_like_the_rest(well):
    paths, model = well.simulate(2000, seed=5), jd.models.jump_diffusion()
    data = read([*paths, np.array([0.5, -40.0, -20.0])], well.dt)
    grids = Grids(data, space := Space.non_centred(model, model.measure(data)))
    reference = grids.reference(grids.first(), space.whitening.flat_loc)
    assert reference.weights.sum() == pytest.approx(len(data))
