"""Fits in the plane, through the public interface."""

from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jdbayes as jd
from benchmarks.vector_cases import LINEAR, linear_logpdf
from jdbayes.results.densities import VECTOR_TOLERANCE
from tests.helpers import DRAWS, ROOT, assert_holds, run_page

NAMES, UNITS = ["<b>rate</b> in $ and $", "price"], np.array([0.01, 50.0])
STATES = np.array([[0.5, 0.0], [1.5, 0.5], [0.0, 1.0], [0.5, -0.5]])


def table(path):
    return pd.DataFrame(path * UNITS, LINEAR.dt * np.arange(len(path)), NAMES)


@pytest.fixture(scope="module")
def path():
    return LINEAR.simulate(800, seed=21, length=800)[0]


@pytest.fixture(scope="module")
def fit():
    """Every few draws of `jd.fit(table(path))`, which takes minutes."""
    return jd.load(ROOT / "tests/saved/format_2_plane.nc")


@pytest.mark.slow
def test_defaults_converge_on_the_truth(path):
    fit = jd.fit(table(path), progress=False)
    assert fit.diagnostics.converged
    assert_holds(fit.drift(STATES * UNITS), LINEAR.drift(STATES, np) * UNITS)
    assert_holds(fit.sigma(STATES * UNITS), UNITS[:, None] * LINEAR.sigma)
    assert_holds(fit.jump_rate(), LINEAR.rate)
    assert (fit.drift(STATES[0] * UNITS).std(DRAWS) < 0.2 * UNITS).all()


def test_answers_carry_the_names_and_follow_them(fit):
    states = table(STATES)
    drift = fit.drift(states)
    assert drift.dims == (*DRAWS, "x", "coordinate")
    assert list(drift.coordinate) == NAMES
    assert_array_equal(fit.drift(states[NAMES[::-1]]), drift)
    assert_allclose(fit.drift(states[NAMES[::-1]].iloc[1]), drift[:, :, 1])
    assert fit.sigma(states).dims == (*DRAWS, "x", "coordinate", "shock")
    assert fit.jump_rate(states, above=[10, 20]).dims == (*DRAWS, "x", "above")
    assert fit.process(0, 3).simulate(2, LINEAR.dt).shape == (3, 2)
    with pytest.raises(ValueError, match=r"of shape \(2,\) or \(n, 2\)"):
        fit.drift([1.0, 2.0, 3.0])


def test_jump_rates_integrate_the_levy_density(fit):
    axis, width = np.linspace(-5, 5, 50, retstep=True)
    z = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2) * UNITS
    for x in (None, STATES[0] * UNITS):
        mass = fit.levy_density(z, x).mean(DRAWS).values * width**2 * UNITS.prod()
        for size in (0.0, 50 * 9 * width):  # on the edges of cells
            rate = fit.jump_rate(x, above=size).values.mean()
            assert mass[np.linalg.norm(z, axis=1) > size].sum() == pytest.approx(rate, rel=0.03)
    assert not fit.levy_density(np.zeros(2)).any()


def test_a_draw_compensates_its_drift_by_the_mean_of_its_small_jumps(fit):
    process, axis = fit.process(), np.linspace(-1.2, 1.2, 121)
    sizes = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    rates = process.levy_density(sizes, np.zeros(2)) * (np.linalg.norm(sizes, axis=1) < 1) * 0.02**2
    added = process.compensated_drift(np.zeros(2)) - fit.drift(np.zeros(2))[0, 0].values
    # The edge at norm 1 is softened over about 0.05.
    assert np.abs(added - rates @ sizes).max() < 0.1 * rates.sum()


def test_scores_are_near_the_true_densities(fit):
    (new,) = LINEAR.simulate(100, seed=22, length=100)
    score = fit.score(table(new)[NAMES[::-1]])
    truth = linear_logpdf(LINEAR, new[:-1], new[1:]) - np.log(UNITS.prod())
    assert np.abs(score - truth).mean() < 0.15
    assert 0 < score.standard_error.mean() < 2 * VECTOR_TOLERANCE


@pytest.mark.slow
def test_pointwise_densities_are_those_of_each_draw_and_feed_loo(fit):
    data, values = fit.transitions, fit.add_log_likelihood().log_likelihood.end
    exact = fit.process(2, 11).transition_logpdf(data.x[:40], data.y[:40], data.dt)
    assert (np.abs(values[2, 11, :40] - exact) < 4 * values.standard_error[:40] + 0.04).all()
    assert 8 < az.loo(fit.idata).p < 60
    assert fit.transition_logpdf(data.x[0], data.y[0]).dims == DRAWS


def test_jump_probabilities_are_near_the_true_ones(fit, path):
    x, y = path[:-1], path[1:]
    with np.errstate(invalid="ignore"):  # after a jump the density without one is below rounding
        quiet = np.nan_to_num(linear_logpdf(LINEAR, x, y, rate=0.0), nan=-np.inf)
    truth = -np.expm1(quiet - LINEAR.rate * LINEAR.dt - linear_logpdf(LINEAR, x, y))
    assert np.abs(fit.jump_probability() - truth).mean() < 0.02


@pytest.mark.slow
def test_imputed_jumps_account_for_the_steps_that_hold_them(fit):
    likely = fit.jump_probability() > 0.99
    states, jumps = fit.impute(2, likely, substeps=16)
    assert_allclose(states[0, :, -1], fit.transitions.y[likely])
    assert set(jumps.transition) <= set(np.flatnonzero(likely))
    sizes = jumps.assign(step=(16 * jumps.fraction).astype(int)).groupby(["sample", "time", "step"])
    sizes = sizes[[f"size_{name}" for name in NAMES]].sum()
    moves = [np.diff(states[i].sel(time=time), axis=0)[step] for i, time, step in sizes.index]
    assert len(moves) > 1.9 * likely.sum()
    assert np.abs((moves - sizes.to_numpy()) / UNITS).max() < 0.6


def test_summary_arviz_and_figure(fit, tmp_path):
    assert "Verdict: converged" in str(fit.summary())
    assert "<b>" not in fit.summary()._repr_html_()
    assert az.summary(fit.idata, round_to="none").r_hat.max() == pytest.approx(
        fit.summary().r_hat.max()
    )
    figure = fit.plot(NAMES[::-1])
    figure.savefig(tmp_path / "fit.png")
    assert "price" in [axes.get_xlabel() for axes in figure.axes]
    with pytest.raises(ValueError, match="coordinates must be two of"):
        fit.plot(["price", "volume"])


def test_a_saved_fit_forecasts_checks_and_settles_in_the_plane(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = jd.load(tmp_path / "fit.nc")
    paths = loaded.forecast(1, start=STATES[0] * UNITS)
    assert paths.dims == (*DRAWS, "step", "coordinate")
    assert_array_equal(paths, fit.forecast(1, start=STATES[0] * UNITS))
    assert loaded.check().problems == []
    states = loaded.stable_states()
    assert (states["count"] == 1).mean() > 0.9
    assert_holds(states.location[:, :, 0], 0.0)


def test_the_page_on_several_dimensions_runs(fit, monkeypatch):
    """On this fit, with the page's names: its own first line is that of the fixture."""
    renamed = replace(fit._run, transitions=replace(fit.transitions, names=("a", "b")))
    monkeypatch.setattr(jd, "fit", lambda frame: jd.DiffusionFit(renamed))
    assert run_page("docs/dimensions.md", frame=None)["fit"].transitions.names == ("a", "b")
