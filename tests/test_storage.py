"""Saving, loading and extending fits."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import jdbayes as jd
from jdbayes.results.notes import notes
from tests.helpers import assert_holds, exact_ou

pytestmark = pytest.mark.filterwarnings("ignore::jdbayes.ConvergenceWarning")
PATH = exact_ou(np.arange(300), 0.2, 1.0, seed=0)
KEPT = Path(__file__).with_name("saved")


def quick(data, model=None):
    model = model or jd.models.ornstein_uhlenbeck(kappa=dist.Gamma(2.0, 5.0))
    return jd.fit(data, model, draws=50, progress=False)


def test_a_new_process_gets_the_same_curves_and_forecast(well_fit, tmp_path):
    well_fit.save(tmp_path / "fit.nc")
    asked = "np.dstack([fit.drift([0, 1]), fit.jump_rate([0, 1]), fit.forecast(3, seed=4)])"
    script = f"import jdbayes as jd, numpy as np; fit = jd.load('fit.nc'); np.save('got', {asked})"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "got.npy"), eval(asked, {"np": np, "fit": well_fit}))
    assert {path.name for path in tmp_path.iterdir()} == {"fit.nc", "got.npy"}


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2021", periods=300, freq="h", tz="Europe/Copenhagen"),
        pd.date_range("2021", periods=300, freq="B", tz="UTC+05:30"),
        pd.period_range("1990", periods=300, freq="Q"),
        pd.timedelta_range(0, periods=300, freq="s"),
        pd.Index(np.arange(300) / 4, name="âge / an"),
    ],
)
def test_a_loaded_fit_is_whole(index, tmp_path):
    fit = quick(pd.Series(PATH, index, name="δ18O / ‰"))
    fit.add_log_likelihood()
    if isinstance(index, pd.PeriodIndex):
        fit.add_predictive(8)
    fit.save(tmp_path / "fit.nc")
    loaded = jd.load(tmp_path / "fit.nc")
    xr.testing.assert_equal(loaded.idata, fit.idata)
    xr.testing.assert_identical(loaded.forecast(3), fit.forecast(3))
    assert list(notes(loaded._run)) == list(notes(fit._run))


def test_a_model_that_holds_functions_is_passed_again(tmp_path):
    def model(power):
        drift = jd.priors.Formula(lambda x, a: -a * x**power, a=dist.HalfNormal(1.0))
        return jd.models.diffusion(drift=drift, sigma="constant")

    fit = quick(PATH, model(1))
    fit.save(tmp_path / "fit.nc")
    assert_array_equal(jd.load(tmp_path / "fit.nc", model(1)).drift(2.0), fit.drift(2.0))
    with pytest.raises(ValueError, match=r"jd.load\(path, model\)"):
        jd.load(tmp_path / "fit.nc")
    for wrong in (model(3), jd.models.merton()):
        with pytest.raises(ValueError, match="not the model that was fitted"):
            jd.load(tmp_path / "fit.nc", wrong)


def test_a_bad_file_gets_a_clear_error(tmp_path):
    whole, path = (KEPT / "format_1_scalar.nc").read_bytes(), tmp_path / "fit.nc"
    xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf")
    for content in (path.read_bytes(), b"", b"a,b\n1,2\n", whole[: len(whole) // 2], whole[:-10]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a fit saved by jdbayes, or it is truncated"):
            jd.load(path)
    xr.Dataset(attrs={"jdbayes_format": 99}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="has format 99"):
        jd.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    fit = quick(PATH)
    fit.save(path := tmp_path / "fit.nc")
    before = path.read_bytes()
    fit.idata.posterior.attrs["note"] = object()
    with pytest.raises(TypeError):
        fit.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("path", sorted(KEPT.glob("*.nc")), ids=lambda path: path.stem)
def test_files_of_every_format_still_give_the_curves_that_they_were_saved_with(path):
    fit = jd.load(path)
    saved = fit.idata.posterior
    if fit.transitions.labels:
        return assert_allclose(
            np.exp(fit.transition_logpdf("a", "b")), saved.transition[:, :, 0, 1]
        )
    if "log_density" in saved:
        logs = fit.transition_logpdf(fit._run.points.states, fit._run.points.sizes[:, 0])
        return assert_allclose(logs, saved.log_density[..., 0], rtol=1e-7)
    states = saved.x if "x" in saved.dims else fit.idata.constant_data.state
    assert_allclose(fit.drift(states), saved.drift, rtol=1e-7)
    if "sigma" not in saved:
        rates = fit.jump_rate(states, above=fit._run.points.sizes[0])
        return assert_allclose(rates, saved.jump_rate, rtol=1e-7)
    assert_allclose(fit.jump_rate(states), saved.jump_rate, rtol=1e-7)
    if "x" in saved.dims:
        assert_allclose(fit.sigma(states), saved.sigma, rtol=1e-7)
    else:
        assert_allclose(
            fit.sigma(states[0]).values[..., *np.tril_indices(2)], saved.sigma, rtol=1e-7
        )


def test_a_loaded_fit_takes_more_draws(tmp_path):
    quick(PATH).save(tmp_path / "fit.nc")
    short = jd.load(tmp_path / "fit.nc")
    longer = short.extend(950, progress=False)
    assert_array_equal(longer.idata.posterior.kappa[:, :50], short.idata.posterior.kappa)
    assert len(np.unique(longer.idata.posterior.kappa)) > 3000
    assert (short.diagnostics.converged, longer.diagnostics.converged) == (False, True)
    assert longer.diagnostics.draws == 4000
    assert_holds(longer.sigma(0.0), 1.0)
