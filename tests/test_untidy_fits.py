"""Gaps, rounding, stale values, transforms and Ctrl-C, through the public interface."""

import os
import signal
import threading
from collections import Counter
from functools import partial

import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jdbayes as jd
from jdbayes.inference.chains import WINDOWS
from jdbayes.inference.groups import Group
from tests.helpers import DRAWS, assert_holds, assert_matches, exact_ou, moments

short_runs = pytest.mark.filterwarnings("ignore::jdbayes.ConvergenceWarning")


@pytest.mark.parametrize("likelihood", ["grid", pytest.param("skeleton", marks=pytest.mark.slow)])
def test_uneven_steps_give_the_exact_posterior(likelihood):
    times = np.random.default_rng(0).exponential(0.5, 200).cumsum()
    path = exact_ou(times, 1.0, 0.6, seed=0)
    priors = {"sigma": dist.LogNormal(0.0, 1.0), "rate": None}
    drift = jd.priors.Formula(lambda x, pull: -pull * x, pull=dist.Gamma(2.0, 2.0))
    model = jd.models.jump_diffusion(drift=drift, **priors)
    fit = jd.fit(path, model, times=times, likelihood=likelihood, progress=False)

    pull, sigma = np.meshgrid(np.linspace(0.3, 2, 90), np.linspace(0.4, 0.85, 90))
    decay = np.exp(-pull[..., None] * np.diff(times))
    sd = (sigma / np.sqrt(2 * pull))[..., None] * np.sqrt(1 - decay**2)
    log_prior = stats.lognorm.logpdf(sigma, 1) + stats.gamma.logpdf(pull, 2, scale=0.5)
    mass = special.softmax(stats.norm.logpdf(path[1:], decay * path[:-1], sd).sum(-1) + log_prior)
    assert_matches(fit, moments(mass, drift_pull=pull, sigma_value=sigma))


def rounded_and_exact(ticks):
    """Posterior means for a series whose steps have an sd of so many ticks."""
    path, model = exact_ou(np.arange(20_000), 0.004, ticks, seed=1), jd.models.ornstein_uhlenbeck()
    fits = (jd.fit(seen, model, draws=100, progress=False) for seen in (np.round(path), path))
    return (fit.idata.posterior.to_dataset().mean().to_pandas() for fit in fits)


@short_runs
@pytest.mark.parametrize("ticks", [0.5, 2.0])
def test_rounding_moves_neither_sigma_nor_the_pull(ticks):
    """Without the allowance, sigma is 29% and 2% too high."""
    ours, exact = rounded_and_exact(ticks)
    assert ours.sigma == pytest.approx(exact.sigma, rel=0.012 / ticks)
    assert ours.kappa == pytest.approx(exact.kappa, rel=0.05 / ticks)


@short_runs
def test_sigma_does_not_collapse_where_most_changes_are_zero():
    """At a fifth of a tick the allowance is rough. Without it, sigma is twice the truth."""
    ours, exact = rounded_and_exact(0.2)
    assert 0.8 < ours.sigma / exact.sigma < 1.2


@short_runs
def test_scores_of_rounded_and_stale_values_are_probabilities_per_tick():
    path = np.round(exact_ou(np.arange(4000), 0.05, 0.4, seed=2), 1)
    fresh = np.random.default_rng(0).random(len(path)) > 0.15
    path = path[np.maximum.accumulate(fresh * np.arange(len(path)))]
    fit = jd.fit(path, jd.models.ornstein_uhlenbeck(), draws=100, progress=False)
    assert_holds(fit.sigma(0.0), 0.4)
    chances = 0.1 * np.exp(fit.score([np.array([0.5, end]) for end in np.arange(-20, 30) / 10]))
    assert chances.sum() == pytest.approx(1, abs=1e-3)
    assert chances[25] == pytest.approx(np.mean(np.diff(path) == 0), abs=0.04)
    assert "Stale values count as missing" in str(fit.summary())


@short_runs
def test_a_transformed_fit_answers_in_the_users_units():
    logs = exact_ou(np.arange(500), 0.1, 0.3, seed=3)
    options = {"model": jd.models.ornstein_uhlenbeck(), "draws": 100, "progress": False}
    fit, plain = (
        jd.fit(np.exp(logs), transform="log", **options),
        jd.fit(np.log(np.exp(logs)), **options),
    )
    assert_allclose(fit.score(np.exp(logs)), plain.score(logs) - logs[1:], atol=1e-9)
    assert_allclose(fit.forecast(3, start=2.0), np.exp(plain.forecast(3, start=np.log(2))))
    assert_allclose(fit.first_passage(3.0, 5.0), plain.first_passage(np.log(3), 5.0))
    y = np.linspace(0.005, 30, 3000)
    for density in (np.exp(fit.transition_logpdf(1.5, y)), fit.stationary_density(y)):
        assert_allclose(np.trapezoid(density, y), 1, atol=5e-3)
    pointwise = [each.add_log_likelihood().log_likelihood.end for each in (fit, plain)]
    assert_allclose(pointwise[0], pointwise[1] - logs[1:], atol=1e-9)
    assert_allclose(fit.idata.observed_data.end, np.exp(logs[1:]))


def test_ctrl_c_keeps_the_draws_made_so_far(monkeypatch, request):
    made, advance, key = Counter(), Group.advance, threading.Lock()

    def press(chain, *arguments):
        """Once, when the chain that is furthest behind has 50 draws."""
        draw = advance(chain, *arguments)
        made[chain] += 1
        if min(made.copy().values()) >= sum(WINDOWS) + 50 and key.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        return draw

    # A process that was started in the background ignores Ctrl-C.
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT)))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(Group, "advance", press)
    path, model = exact_ou(np.arange(500), 0.1, 0.3, seed=3), jd.models.ornstein_uhlenbeck()
    with pytest.warns(jd.ConvergenceWarning, match="interrupted"):
        fit = jd.fit(path, model, draws=5000, progress=False)
    assert 50 <= fit.sigma(0.0).sizes["draw"] < 1000
    assert_holds(fit.sigma(0.0), 0.3)
    assert "NOT converged (it was interrupted" in " ".join(fit.summary().attrs["notes"])


def test_bands_widen_away_from_the_data(well_fit):
    sd = well_fit.drift([1.0, 3.0, 10.0, 100.0]).std(DRAWS).values
    assert (sd[1:] > 1.1 * sd[:-1]).all()
    assert "mostly prior" not in str(well_fit.summary())


@short_runs
def test_the_summary_says_when_the_drift_is_mostly_prior():
    walk = np.random.default_rng(0).normal(size=300).cumsum()
    fit = jd.fit(walk, jd.models.diffusion(), draws=30, progress=False)
    assert "drift is mostly prior" in str(fit.summary())
