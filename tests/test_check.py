"""Each problem is found where it was put, and seldom where there is none."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import jdbayes as jd
from jdbayes.criticism.problems import find_problems
from jdbayes.observations import read

N = 2000
pytestmark = pytest.mark.filterwarnings("ignore::jdbayes.ConvergenceWarning")


def autoregression(shocks, *lags):
    return signal.lfilter([1], [1, *-np.array(lags or [0.9])], shocks)


def shocks(seed):
    return np.random.default_rng(seed).normal(size=N)


FLAWED = {
    "observation_noise": autoregression(shocks(0)) + 0.8 * shocks(1),
    "volatility_clustering": autoregression(
        shocks(2) * np.exp(0.1 * autoregression(shocks(3), 0.97))
    ),
    "memory": autoregression(shocks(4), 1.1, -0.25),
    "seasonality": autoregression(shocks(5)) + 2 * np.sin(2 * np.pi * np.arange(N) / 24),
    "nonstationary": autoregression(shocks(6)) + 6 * (np.arange(N) > N / 2),
    "calibration": autoregression(np.random.default_rng(7).standard_t(3, N)),
}


def checked(series):
    return jd.fit(series, jd.models.ornstein_uhlenbeck(), draws=50, progress=False)


@pytest.mark.parametrize("problem", FLAWED)
def test_a_problem_is_named_unasked_with_what_to_try(problem):
    fit = checked(FLAWED[problem])
    assert problem in fit.check().problems
    assert "Try" in fit.check().findings[problem]
    assert f"Check, {problem}:" in str(fit.summary())


def test_a_cycle_is_given_its_length():
    series = pd.Series(FLAWED["seasonality"], pd.date_range("2020", periods=N, freq="h"))
    assert "every 24.1 steps (1 day)" in checked(series).check().findings["seasonality"]


def test_a_cycle_that_shows_only_in_its_harmonics_is_given_its_whole_length():
    day = 2 * np.pi * np.arange(N - 1) / 24
    residuals = shocks(9)[1:] + 0.6 * np.sin(2 * day) + 0.4 * np.sin(3 * day)
    found = find_problems(read(autoregression(shocks(9))), residuals[:, None])["seasonality"]
    assert float(found.split("every ")[1].split()[0]) == pytest.approx(24, rel=0.02)


def test_a_series_that_overshoots_is_called_no_sde():
    findings = checked(autoregression(shocks(8), -0.6)).check().findings
    assert "no SDE" in findings["calibration"]
    assert "Markov" in findings["calibration"]


@pytest.mark.parametrize("lag", [0.6, 0.95, 1.0])
def test_true_residuals_raise_a_false_alarm_in_under_a_tenth_of_series(lag):
    def alarm(seed):
        return bool(find_problems(read(autoregression(shocks(seed), lag)), shocks(seed)[1:, None]))

    assert np.mean([alarm(seed) for seed in range(100, 200)]) <= 0.1


def test_a_model_that_holds_has_normal_residuals_and_matching_statistics(well_fit):
    check = well_fit.check()
    assert check.problems == []
    assert stats.kstest(check.residuals, "norm").pvalue > 0.01
    assert check.statistics["share above"].between(0.01, 0.99).all()


def test_simulated_statistics_show_a_misfit():
    table = checked(FLAWED["observation_noise"]).check().statistics
    assert table.loc["correlation of neighbouring changes", "share above"] == 1
