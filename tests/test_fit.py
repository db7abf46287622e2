"""The default model, through the public interface."""

import subprocess
import sys

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import jdbayes as jd
from benchmarks.cases import CASES, pairs
from jdbayes.inference.diagnostics import Diagnostics, check_alive, rhat_and_ess
from tests.helpers import DRAWS, assert_holds

STATES = np.linspace(-1.6, 1.6, 9)
short_runs = pytest.mark.filterwarnings("ignore::jdbayes.ConvergenceWarning")


def test_defaults_converge_on_the_truth(well_fit, well):
    assert well_fit.diagnostics.converged
    assert_holds(well_fit.drift(STATES), well.at("drift", STATES))
    assert_holds(well_fit.sigma(STATES), 0.7)
    assert_holds(well_fit.jump_rate(above=1.0), 0.4 * well.share_above(1.0))
    assert well_fit.sigma(0.0).std() < 0.04
    assert well_fit.drift(1.0).std() < 0.2


@pytest.mark.slow
def test_a_finely_sampled_series_is_recovered():
    case = CASES["spikes"]
    paths = case.simulate(5000, seed=12, substeps=16)
    fit = jd.fit(paths, dt=case.dt, progress=False)
    states = np.quantile(pairs(paths)[0], [0.1, 0.5, 0.9])
    assert fit.diagnostics.converged
    assert "table" in fit.idata.attrs["likelihood"]
    assert_holds(fit.drift(states), case.at("drift", states))
    assert_holds(fit.sigma(states), 0.5)
    assert_holds(fit.jump_rate(above=0.3), case.share_above(0.3))


@short_runs
@pytest.mark.slow
def test_no_jumps_are_invented():
    case = CASES["no_jumps"]
    fit = jd.fit(case.simulate(2500, seed=13), dt=case.dt, draws=100, progress=False)
    assert fit.jump_probability().mean() < 0.01


def test_other_units_give_the_rescaled_fit_without_compiling(well_series, well_fit):
    events = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: events.append(event)
    )
    fit = jd.fit(1e9 + 1e6 * well_series.values, dt=25.0, seed=1, progress=False)
    assert not [event for event in events if "backend_compile" in event]
    for ours, theirs in (
        (fit.drift(1e9 + 1e6 * STATES) * 100 / 1e6, well_fit.drift(STATES)),
        (fit.sigma(1e9 + 1e6 * STATES) * 10 / 1e6, well_fit.sigma(STATES)),
        (fit.jump_rate() * 100, well_fit.jump_rate()),
    ):
        gap = np.abs(ours.values.mean((0, 1)) - theirs.values.mean((0, 1)))
        assert (gap < 4 * np.sqrt(2 / 400) * theirs.std(DRAWS)).all()


def test_a_short_run_is_reproducible_and_says_it_has_not_converged(well_series, capsys):
    with pytest.warns(jd.ConvergenceWarning, match="NOT converged.*ESS is below 400"):
        one, two = (
            jd.fit(well_series, chains=2, draws=30, seed=5, progress=p) for p in (True, False)
        )
    assert not one.diagnostics.converged
    assert one.drift(0.0).shape == (2, 30)
    if jax.default_backend() == "cpu":  # a GPU adds in no fixed order
        assert_array_equal(one.drift(0.0), two.drift(0.0))
    assert "sampling" in capsys.readouterr().err


def test_results_are_double_precision_and_jax_is_left_alone(well_fit):
    assert well_fit.drift(STATES).values.dtype == np.float64
    assert jnp.ones(1).dtype == np.float32


def test_arviz_reads_the_fit_and_agrees_with_its_verdict(well_fit):
    table = az.summary(well_fit.idata, round_to="none")
    assert table.r_hat.max() == pytest.approx(well_fit.diagnostics.max_rhat, abs=1e-6)
    assert table.ess_bulk.min() == pytest.approx(well_fit.diagnostics.min_ess, rel=0.1)
    assert well_fit.idata.posterior.drift.dims == ("chain", "draw", "x")
    assert well_fit.idata.sample_stats.diverging.sum() == well_fit.diagnostics.divergences
    assert "drift" in az.plot_trace(well_fit.idata, var_names=["drift"]).data


def test_jump_rates_integrate_the_levy_density(well_fit, well_series):
    z = np.linspace(1.0, 8.0, 500)
    for x in (None, 0.5):
        density = well_fit.levy_density(z, x).values + well_fit.levy_density(-z, x).values
        assert_allclose(np.trapezoid(density, z), well_fit.jump_rate(x, above=1.0), rtol=1e-3)
    by_state = well_fit.jump_rate(well_series.values[:-1])
    assert_allclose(by_state.mean("x"), well_fit.jump_rate(), rtol=1e-3)
    assert well_fit.jump_rate([0, 1], above=[1, 2, 3]).dims == (*DRAWS, "x", "above")


def test_densities_and_scores_are_near_the_true_ones(well_fit, well):
    (path,) = well.simulate(250, seed=14)
    logpdf = well_fit.transition_logpdf(path[:-1], path[1:])
    score, truth = well_fit.score(path), well.logpdf(path[:-1], path[1:])
    assert np.abs(score - truth).mean() < 0.08
    predictive = special.logsumexp(logpdf, axis=(0, 1)) - np.log(logpdf[..., 0].size)
    assert np.abs(score - predictive).mean() < 0.005
    one_draw = well_fit.process(1, 7).transition_logpdf(path[:-1], path[1:], well.dt)
    assert np.abs(logpdf[1, 7] - one_draw).mean() < 0.01


def test_a_density_over_a_longer_time_is_normalised(well_fit):
    y = np.linspace(-4, 4, 161)
    mass = np.trapezoid(np.exp(well_fit.thin(40).transition_logpdf(0.5, y, dt=1.0)), y)
    assert np.abs(mass - 1).mean() < 3e-3


def test_a_fit_thinned_to_almost_nothing_has_a_summary_but_refuses_more_paths_than_draws(well_fit):
    few = well_fit.thin(1)
    assert list(few.summary().index) == list(well_fit.summary().index)
    with pytest.raises(ValueError, match="samples must be at most 16"):
        few.impute(17)


def test_jump_probabilities_are_near_the_true_ones(well_fit, well, well_series):
    x, y = pairs([well_series.values])
    smooth = type(well)(**vars(well) | {"rate": lambda x, xp: 0.0})
    truth = -np.expm1(smooth.logpdf(x, y) - 0.4 * well.dt - well.logpdf(x, y))
    probability = well_fit.jump_probability()
    assert_array_equal(probability.time, well_series.index[1:])
    assert np.abs(probability - truth).mean() < 0.02


def test_summary_and_figure_keep_the_users_text_as_text(well_fit, well_series, tmp_path):
    summary = well_fit.summary()
    assert "Verdict: converged" in str(summary)
    assert "<b>" not in summary._repr_html_()
    assert "&lt;b&gt;level" in summary._repr_html_()
    figure = well_fit.plot()
    figure.savefig(tmp_path / "fit.png")
    assert well_fit._repr_html_() == summary._repr_html_()
    assert [axes.get_xlabel() for axes in figure.axes].count(well_series.name) == 3


def test_a_model_that_is_not_finite_gives_no_result(well_series):
    with pytest.raises((ValueError, FloatingPointError), match="finite"):
        jd.fit(well_series, jd.models.jump_diffusion(drift=jnp.log, rate=None), progress=False)


def test_frozen_and_non_finite_chains_are_errors():
    z = np.random.default_rng(0).normal(size=(2, 50, 3))
    with pytest.raises(FloatingPointError, match="Chain 1 never moved"):
        check_alive(z * [[[1]], [[0]]], z[..., 0])
    with pytest.raises(FloatingPointError, match="Chain 0 is not finite"):
        check_alive(z, np.full((2, 50), np.nan))


def test_chains_that_differ_only_in_spread_are_not_converged():
    draws = np.random.default_rng(0).normal(size=(4, 1000, 1))
    assert Diagnostics.of(draws, np.zeros((4, 1000))).converged
    draws[0] *= 3
    assert rhat_and_ess(draws)[0].item() == pytest.approx(az.rhat(draws[..., 0]))
    assert not Diagnostics.of(draws, np.zeros((4, 1000))).converged


@pytest.mark.slow
def test_imputed_paths_of_a_grid_fit_jump_where_its_densities_say(well_fit):
    probability, data = well_fit.jump_probability().values, well_fit.transitions
    states, jumps = well_fit.impute(4, substeps=8)
    assert_allclose(states[:, :, [0, -1]], 4 * [np.column_stack([data.x, data.y])], atol=1e-9)
    seen = np.bincount(jumps.drop_duplicates(["sample", "transition"]).transition, None, len(data))
    for group in (probability < 0.1, (probability > 0.1) & (probability < 0.9), probability > 0.9):
        p = probability[group]
        assert abs(seen[group].sum() - 4 * p.sum()) < 4 * np.sqrt(4 * (p * (1 - p)).sum()) + 1
    for size in (1.0, 1.5, 2.0):
        expected = well_fit.jump_rate(above=size).values * len(data) * data.dt
        count = (jumps["size"].abs() > size).sum() / 4
        assert abs(count - expected.mean()) < 4 * expected.std() / np.sqrt(4)


def test_sampling_needs_no_arviz():
    script = (
        "import sys; sys.modules['arviz'] = None; import jdbayes.inference.sampling, jdbayes.api"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
