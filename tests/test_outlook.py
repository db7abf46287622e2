"""Forecasts, passage and the stationary law, against closed forms and plain simulation."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jdbayes as jd
from jdbayes.outlook import landscape
from jdbayes.outlook.scalar import Scalar
from jdbayes.outlook.vector import Vector
from jdbayes.process import Known
from tests.helpers import DRAWS, assert_holds, exact_ou

pytestmark = pytest.mark.usefixtures("float64")
JUMPY = jd.Process(lambda x: -x, 1.0, 1.0, dist.Normal(0.5, 0.5))
OPEN = np.array([[-np.inf, -np.inf], [np.inf, np.inf]])


def scalar(process):
    return Scalar(Known(process), np.zeros((1, 0)), 0.0, 1.0, 1.0)


def vector(process, draws=40):
    return Vector(Known(process), np.zeros((draws, 0)), np.zeros((1, 2)), 1.0)


def test_brownian_motion_reaches_a_level_as_reflection_says():
    times = np.array([0.25, 1.0, 100.0])
    for level in (1.0, -1.0):
        chances = scalar(jd.Process()).passage(level, times, 0.0)[0]
        assert_allclose(chances, 2 * stats.norm.sf(times**-0.5), atol=1e-3)


def test_brownian_exit_times_are_exact_and_infinite_on_an_open_side():
    assert_allclose(scalar(jd.Process()).exit_time(-1.0, 2.0, 0.5), 1.5**2, rtol=1e-3)
    assert_allclose(scalar(jd.Process(0.5)).exit_time(-np.inf, 2.0, 0.0), 4, rtol=2e-3)
    assert np.isinf(scalar(jd.Process()).exit_time(-np.inf, 2.0, 0.0))
    with pytest.raises(ValueError, match="no stationary density"):
        scalar(jd.Process()).stationary_density(np.zeros(1))


@pytest.fixture(scope="module")
def exits():
    """When plain Euler paths of JUMPY leave (-1, 1.5), with the walls moved in for the step."""
    rng, h, x, times = np.random.default_rng(0), 1e-3, np.zeros(20_000), []
    for step in range(1, 100_000):
        x = x * (1 - h) + np.sqrt(h) * rng.standard_normal(len(x))
        inside = np.abs(x - 0.25) < 1.25 - 0.5826 * np.sqrt(h)
        jumps = np.flatnonzero(rng.random(len(x)) < h)
        x[jumps] += rng.normal(0.5, 0.5, len(jumps))
        inside &= np.abs(x - 0.25) < 1.25
        times += (~inside).sum() * [step * h]
        if not len(x := x[inside]):
            return np.array(times)


def test_exit_with_jumps_agrees_with_fine_simulation(exits):
    assert abs(scalar(JUMPY).exit_time(-1.0, 1.5, 0.0) - exits.mean()) < 4 * stats.sem(exits)
    plane = jd.Process(lambda x: -x, 1.0, 1.0, dist.Normal(np.full(2, 0.5), 0.5))
    times = vector(plane).exit_time(np.array([[-1, -np.inf], [1.5, np.inf]]), np.zeros(2))
    assert abs(times.mean() - exits.mean()) < 4 * np.hypot(stats.sem(times), stats.sem(exits))


def test_passage_with_jumps_agrees_with_fine_simulation():
    rng, h, x = np.random.default_rng(1), 1e-3, np.zeros(20_000)
    for _ in range(1000):
        x = x * (1 - h) + np.sqrt(h) * rng.standard_normal(len(x))
        x = x[x < 1.5 - 0.5826 * np.sqrt(h)]
        x += (rng.random(len(x)) < h) * rng.normal(0.5, 0.5, len(x))
    chance, error = 1 - np.sum(x < 1.5) / 20_000, 0.45 / np.sqrt(20_000)
    assert abs(scalar(JUMPY).passage(1.5, np.ones(1), 0.0) - chance) < 4 * error
    plane = jd.Process(lambda x: -x, 1.0, 1.0, dist.Normal(np.full(2, 0.5), 0.5))
    walked = vector(plane).passage(np.minimum(OPEN, [np.inf, 1.5]), np.ones(1), np.zeros(2))
    assert abs(walked.mean() - chance) < 4 * np.hypot(error, stats.sem(walked))


def test_the_stationary_density_and_its_cumulants_are_exact():
    x = np.linspace(-7, 9, 1601)
    density = scalar(JUMPY).stationary_density(x)[0]
    assert density[700] == pytest.approx(0.4180607485, rel=1e-3)
    mean = np.trapezoid(x * density, x)
    second, third, fourth = (np.trapezoid((x - mean) ** k * density, x) for k in (2, 3, 4))
    assert_allclose(
        [mean, second, third, fourth - 3 * second**2], [0.5, 0.75, 1 / 6, 0.15625], atol=5e-3
    )


def test_the_stationary_density_in_the_plane_is_near_the_normal_one():
    points = np.array([[0.0, 0.0], [0.7, -0.5]])
    density = vector(jd.Process(lambda x: -x, dimension=2), 8).stationary_density(points)
    assert_allclose(
        density.mean(0), stats.multivariate_normal(cov=np.eye(2) / 2).pdf(points), rtol=0.08
    )


def test_stable_states_in_the_plane_leave_out_the_saddle():
    source = Known(jd.Process(lambda x: (x - x**3 * np.array([1, 0])) * np.array([1, -1])))
    starts, box = np.random.default_rng(0).normal(size=(20, 2)), np.array([[-3, -3], [3, 3]])
    found = landscape.stable_states(source, np.zeros((1, 0)), starts, box, np.ones(2))
    assert_allclose(found[0], [[-1, 0], [1, 0]], atol=1e-6)


def test_a_double_well_has_two_stable_states_and_its_potential(well_fit):
    states, x = well_fit.stable_states(), np.linspace(-1.5, 1.5, 7)
    assert (states["count"] == 2).mean() > 0.9
    assert_holds(states.location.where(states["count"] == 2)[..., :2], np.array([-1, 1]))
    potential = well_fit.potential(x)
    assert_holds((potential - potential[..., 3]).drop_isel(x=3), np.delete(x**4 / 4 - x**2 / 2, 3))


def test_a_fit_passes_and_settles_as_the_truth_does(well_fit, well):
    well_fit = well_fit.thin(160)
    truth, x = scalar(well.process()), np.linspace(-1.5, 1.5, 7)
    assert_holds(well_fit.stationary_density(x), truth.stationary_density(x)[0])
    assert_holds(
        well_fit.first_passage(0.0, 2.0, start=1.0), truth.passage(0.0, np.full(1, 2.0), 1.0).item()
    )
    assert_holds(
        well_fit.mean_exit_time(low=0.0, start=1.0), truth.exit_time(0.0, np.inf, 1.0).item()
    )
    with pytest.raises(ValueError, match="strictly between"):
        well_fit.mean_exit_time(2.0, 3.0, start=0.0)


def test_forecasts_follow_the_transition_density_and_stay_finite(well_fit, well):
    ends, y = well_fit.forecast(4, start=0.5)[..., -1], np.linspace(-4, 4, 401)
    cdf = (
        np.cumsum(np.exp(well_fit.score([np.array([0.5, end]) for end in y], dt=1.0).values)) * 0.02
    )
    assert stats.kstest(ends.values.ravel(), lambda x: np.interp(x, y + 0.01, cdf)).pvalue > 1e-3
    far = well_fit.forecast(4, start=1e12)
    assert np.isfinite(far).all()
    assert (far < 1e12).all()
    assert abs(well.process().simulate(20, 0.25, start=1e6)[-1]) < 4


def test_a_forecast_has_dates_and_the_exact_law():
    dates = pd.bdate_range("2021-01-04", periods=2000)
    path = pd.Series(exact_ou(np.arange(2000), 0.2, 1.0, 0), dates)
    fit = jd.fit(path, jd.models.ornstein_uhlenbeck(), progress=False)
    paths, p = fit.forecast(20, seed=1), fit.idata.posterior
    assert_array_equal(paths.time, pd.bdate_range(dates[-1], periods=21)[1:])
    assert_array_equal(paths, fit.forecast(20, seed=1))
    decay = np.exp(-p.kappa * paths.step)
    z = (paths - p.theta - decay * (path.iloc[-1] - p.theta)) / p.sigma
    z /= np.sqrt((1 - decay**2) / (2 * p.kappa))
    for step in (1, 20):
        assert stats.kstest(z.sel(step=step).values.ravel(), "norm").pvalue > 1e-3

    tree = fit.add_predictive(40)
    assert tree.posterior_predictive.end.sizes == {"chain": 4, "draw": 10, "time": 1999}
    assert_holds(tree.posterior_predictive.end.std("time"), path.std())
    assert np.log(tree.prior.sigma).std(DRAWS) == pytest.approx(1, rel=0.4)
    assert np.isfinite(tree.prior_predictive.end).all()
