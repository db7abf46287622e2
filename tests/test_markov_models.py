"""The models in discrete time, fitted."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import jdbayes as jd
from benchmarks.markov_cases import CASES, kernel_estimate
from jdbayes import models
from tests.helpers import DRAWS, assert_holds, assert_matches, members

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape")
LINEAR = CASES["linear"].simulate(300, seed=0)


def test_ar1_matches_its_conjugate_posterior():
    fit = jd.fit(LINEAR[:41], models.ar1(intercept=0.0, sigma=1.0), progress=False)
    x, y = LINEAR[:40], LINEAR[1:41]
    variance = 1 / (1 + x @ x)
    assert_matches(fit, {"theta": (mean := variance * x @ y, np.sqrt(variance))})
    exact = stats.norm.logpdf(-1.0, 3 * mean, np.sqrt(1 + 9 * variance))
    assert_allclose(fit.score([3.0, -1.0]), exact, atol=0.12)
    theta = fit.idata.posterior.theta.where(lambda theta: abs(theta) < 1)
    assert_allclose(fit.stationary_density(0.0), np.sqrt((1 - theta**2) / (2 * np.pi)))


def test_ar1_assumes_no_stationarity():
    path = jd.Kernel(lambda x: dist.Normal(1.04 * x)).simulate(300, seed=1)
    fit = jd.fit(path, models.ar1(), progress=False)
    assert fit.diagnostics.converged
    assert_holds(fit.idata.posterior.theta, 1.04)
    assert float(fit.idata.posterior.theta.std()) < 1e-4
    with pytest.raises(ValueError, match="no stationary density"):
        fit.stationary_density(0.0)


def test_lags_are_newest_first_and_stop_at_gaps():
    path = jd.Kernel(lambda a, b: dist.Normal(0.2 * a - 0.7 * b), 2).simulate(400, seed=2)
    series = pd.Series(np.exp(path), pd.date_range("2020", periods=402))
    series.iloc[100] = np.nan
    fit = jd.fit(series, models.ar1(order=2), transform="log", progress=False)
    theta, rest = fit.idata.posterior.theta, fit.idata.posterior
    assert len(fit.transitions) == len(fit.score(series)) == 400 - 3
    assert_holds(theta, [0.2, -0.7])
    exact = stats.lognorm.logpdf(
        1.5, rest.sigma, scale=np.exp(rest.intercept + theta.values @ [1, 2])
    )
    assert_allclose(fit.transition_logpdf(np.exp([1, 2]), 1.5), exact)
    forecast = fit.forecast(2)
    assert forecast.time[0] == series.index[-1] + pd.Timedelta(days=1)
    assert_array_equal(forecast, fit.forecast(2, start=series.values[:-3:-1]))
    assert abs(np.log(forecast[..., 0]).mean() - (0.2 * path[-1] - 0.7 * path[-2])) < 0.3


def test_a_forecast_starts_from_the_last_observation_after_a_late_gap():
    ending = [["a", "a", "a", "b", "b", "b"] * 50 + ["a", None, "b"]]
    fit = jd.fit(ending, models.markov_chain())
    assert abs((fit.forecast(1) == "b").mean() - 2 / 3) < 0.05
    assert fit.forecast(1).time == 303
    assert "left out: 1." in repr(fit.summary())
    with pytest.raises(ValueError, match="Pass start="):
        jd.fit(ending, models.markov_chain(order=2)).forecast(1)
    with pytest.warns(UserWarning, match="pass dt=1"):
        gappy = jd.fit(np.array(["a", "a", np.nan, "a", "b", "b"] * 20), models.markov_chain())
    assert gappy.transitions.labels == ("a", "b")
    assert (~gappy.transitions.follows).sum() == 21


def test_a_chain_of_independent_labels_needs_no_lag():
    fit = jd.fit(np.random.default_rng(0).integers(3, size=500), models.markov_chain(order=2))
    assert "lag_matters" not in fit.idata.posterior or fit.idata.posterior.lag_matters.mean() < 0.1


@pytest.fixture(scope="module")
def switching():
    return jd.fit(
        CASES["switching"].simulate(300, seed=0), models.dependent_mixture(), progress=False
    )


def test_a_dependent_mixture_finds_two_humps(switching):
    case = CASES["switching"]
    assert switching.diagnostics.converged
    humps = np.exp(switching.transition_logpdf(0.0, [-1.0, 0.5, 2.0])).mean(DRAWS)
    assert humps[1] < 0.2 * humps[::2].min()
    new = case.simulate(2000, seed=1)
    assert (case.logpdf(new) - switching.score(new)).mean() < 0.05
    assert switching.check().problems == []


def test_its_densities_forecasts_and_long_run_agree(switching):
    y, width = np.linspace(-5, 6, 221, retstep=True)
    density = np.exp(switching.transition_logpdf(0.3, y))
    assert_allclose(density.sum("pair") * width, 1, atol=1e-4)
    cdf = np.cumsum(density.mean(DRAWS).values) * width
    assert (
        stats.kstest(
            switching.forecast(1, 0.3).values.ravel(), lambda v: np.interp(v, y + width / 2, cdf)
        ).pvalue
        > 1e-3
    )
    few = switching.thin(100).stationary_density(y)
    cdf = np.cumsum(few.mean(DRAWS).values) * width
    assert (
        stats.kstest(
            switching.forecast(40).values[..., -1].ravel(),
            lambda v: np.interp(v, y + width / 2, cdf),
        ).pvalue
        > 1e-3
    )


def test_it_compares_with_other_models_and_is_saved_whole(switching, tmp_path):
    path = CASES["switching"].simulate(300, seed=0)
    fits = {"mixture": switching, "ar1": jd.fit(path, models.ar1(), progress=False)}
    assert (
        az.compare({n: fit.add_log_likelihood() for n, fit in fits.items()}).index[0] == "mixture"
    )
    switching.save(tmp_path / "fit.nc")
    loaded = jd.load(tmp_path / "fit.nc")
    xr.testing.assert_equal(loaded.idata, switching.idata)
    xr.testing.assert_identical(loaded.forecast(3), switching.forecast(3))
    assert "2 components" in repr(loaded.summary())
    plt.close(loaded.plot())
    with pytest.raises(AttributeError, match=r"no jump_rate.*jump_diffusion"):
        loaded.jump_rate()


@pytest.mark.slow
def test_the_second_lag_of_a_ricker_map_is_found():
    case = CASES["ricker"]
    path, new = case.simulate(300, seed=0), case.simulate(3000, seed=1)
    fit = jd.fit(path, models.dependent_mixture(order=3), progress=False)
    effects = fit.idata.posterior.lag_effect.mean(DRAWS)
    assert effects.sel(lag=2) > 3 * effects.sel(lag=[1, 3]).max()
    truth = case.logpdf(new)[1:]
    assert (truth - fit.score(new)).mean() < (truth - kernel_estimate(path, 3)(new)).mean() / 2


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (models.nonlinear_ar(), "sine"),
        (models.softmax_mixture(components=2), "switching"),
        (models.exponential_mixture(components=3), "waiting"),
    ],
)
def test_a_model_converges_near_a_truth_of_its_kind(model, name):
    fit = jd.fit(CASES[name].simulate(300, seed=0), model, progress=False)
    new = CASES[name].simulate(3000, seed=1)
    assert fit.diagnostics.converged
    assert (CASES[name].logpdf(new) - fit.score(new)).mean() < 0.06


def test_a_stationary_mixture_within_bounds_is_reversible():
    model = models.stationary_mixture(components=3, bounds=(0, 1))
    fit, (y, weights) = (
        jd.fit(special.expit(LINEAR), model, progress=False),
        special.roots_sh_legendre(48),
    )
    assert fit.diagnostics.converged
    assert_allclose(np.exp(fit.transition_logpdf(0.9, y)).values @ weights, 1, atol=1e-5)
    flows = np.log(fit.stationary_density([0.1, 0.8])).values + fit.transition_logpdf(
        [0.1, 0.8], [0.8, 0.1]
    )
    assert_allclose(flows[..., 0], flows[..., 1], atol=1e-9)
    assert np.isneginf(fit.transition_logpdf(0.5, 1.01)).all()
    assert 0 <= fit.forecast(20).min() < fit.forecast(20).max() <= 1


def test_a_mean_on_a_net_has_the_posterior_of_enumeration():
    net = jd.priors.Net(lipschitz=0.5, bound=1.0, radii=(2,), levels=(0,))
    fit = jd.fit(LINEAR[:31], models.nonlinear_ar(mean=net, sigma=1.0), progress=False)
    everyone, at = members((5,), 2) / 2, fit.idata.posterior.x.values
    fitted, curves = (
        np.array([np.interp(x, np.arange(-2, 3), v) for v in everyone]) for x in (LINEAR[:30], at)
    )
    chances = special.softmax(stats.norm.logpdf(LINEAR[1:31], fitted).sum(1))
    errors = az.mcse(fit.idata, var_names="mean")["mean"]
    assert (np.abs(fit.idata.posterior["mean"].mean(DRAWS) - chances @ curves) < 4 * errors).all()


def test_separate_modes_get_their_shares():
    fit = jd.fit(LINEAR, models.ar1(), progress=False)
    other = jd.fit(LINEAR + 50, models.ar1(), progress=False)
    pooled = fit._run.pooled(other._run, 0.25, np.random.default_rng(0))
    assert abs((pooled.report["intercept"] > 5).mean() - 0.25) < 4 * np.sqrt(0.25 * 0.75 / 1600)


ALOFI = {"0": [362, 126, 60], "1-5": [136, 90, 68], "6+": [50, 79, 124]}


def test_a_chain_has_the_exact_dirichlet_posterior(tmp_path):
    """The counts are of rainfall classes at Alofi, from Avery and Henderson (1999)."""
    labels, counts = list(ALOFI), np.array(list(ALOFI.values()))
    pairs = [
        [labels[i], labels[j]] for (i, j), count in np.ndenumerate(counts) for _ in range(count)
    ]
    fit = jd.fit(pairs, models.markov_chain())
    draws = fit.idata.posterior.transition
    for (i, j), count in np.ndenumerate(counts):
        exact = stats.beta(count + 1, counts[i].sum() - count + 2)
        assert (
            stats.kstest(draws.sel(x=labels[i], y=labels[j]).values.ravel(), exact.cdf).pvalue
            > 1e-4
        )
    assert_allclose(np.exp(fit.transition_logpdf("6+", "0")), draws.sel(x="6+", y="0"))
    assert_allclose(np.exp(fit.score(["0", "1-5"])), 127 / 551, rtol=0.02)
    law = fit.stationary_density(labels)
    assert_allclose(np.einsum("cdx,cdxy->cdy", law, draws), law)
    assert abs((fit.forecast(1, "6+") == "6+").mean() - 125 / 256) < 0.04
    fit.save(tmp_path / "fit.nc")
    xr.testing.assert_identical(jd.load(tmp_path / "fit.nc").forecast(2), fit.forecast(2))
    plt.close(fit.plot())
    with pytest.raises(ValueError, match="'hail', which is not among the states"):
        fit.score(["0", "hail"])


def test_a_chain_finds_the_lag_that_matters_whatever_holds_its_labels():
    flips = np.random.default_rng(0).random((300, 2)) < 0.15
    labels = np.array(["dry", "wet"], object)[np.cumsum(flips, 0).ravel() % 2]
    labels[50] = None
    forms = list(labels), pd.Series(labels, dtype="category"), pd.DataFrame({"sky": labels})
    fits = [jd.fit(form, models.markov_chain(order=3), draws=200) for form in forms]
    assert_allclose(fits[0].idata.posterior.lag_matters.mean(DRAWS), [0, 1, 0], atol=0.15)
    assert len(fits[0].transitions) == 597 - 4
    assert fits[0].check().problems == []
    for fit in fits[1:]:
        assert_array_equal(fit.idata.posterior.transition, fits[0].idata.posterior.transition)
    assert "memory" in jd.fit(labels, models.markov_chain()).check().problems


@pytest.mark.parametrize(
    ("data", "model", "options", "message"),
    [
        (LINEAR, models.exponential_mixture(), {}, "not negative"),
        (LINEAR, models.ar1(bounds=(0, 1)), {}, r"values in \(0, 1\)"),
        (LINEAR[:25], models.ar1(order=8), {}, "too short"),
        (LINEAR[:300].reshape(-1, 2), models.ar1(), {}, "scalar series"),
        (LINEAR, models.ar1(), {"times": np.arange(301) ** 1.5}, "uneven"),
        (LINEAR, models.ar1(), {"likelihood": "grid"}, "exact"),
        (LINEAR, models.markov_chain(), {}, "Merge labels"),
        (["a"] * 30, models.markov_chain(), {}, "two states"),
    ],
)
def test_data_that_a_model_cannot_hold_are_refused(data, model, options, message):
    with pytest.raises(ValueError, match=message):
        jd.fit(data, model, **options)
