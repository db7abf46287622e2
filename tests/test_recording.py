"""Ticks and stale values are found where they were put, and nowhere else."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import jdbayes as jd
from jdbayes.observations import read
from jdbayes.priors.frame import measure


def series(seed, n=5000):
    """With steps of sd 1."""
    return signal.lfilter([1], [1, -0.98], np.random.default_rng(seed).normal(size=n))


def gone_stale(values, share, seed):
    fresh = np.random.default_rng(seed).random(len(values)) > share
    return values[np.maximum.accumulate(fresh * np.arange(len(values)))], fresh


@pytest.mark.parametrize("seed", range(4))
def test_exact_values_have_no_tick_and_none_is_stale(seed):
    data = read(series(seed))
    assert not data.recordings[0].tick.any()
    assert not data.stale.any()


@pytest.mark.parametrize("tick", [0.01, 0.3, 1.0, 3.0, 6.0])
@pytest.mark.parametrize("form", [np.asarray, np.float32, lambda x: 1e9 + x])
def test_a_plain_tick_is_found_and_its_zeros_are_not_stale(tick, form):
    data = read(form(tick * np.round(series(1) / tick)))
    assert_allclose(data.recordings[0].tick, tick, rtol=1e-3)
    assert not data.stale.any()


@pytest.mark.parametrize("tick", [0.05, 0.5])
def test_a_tick_is_found_behind_a_transform(tick):
    recording = read(np.log(tick * np.round(20 * np.exp(series(2) / 15) / tick))).recordings[0]
    ratio = recording.tick / (tick / np.exp(recording.states))
    assert np.median(ratio) == pytest.approx(1, abs=0.1)
    assert np.abs(np.log(ratio[2:-2])).max() < 0.4


def test_a_given_tick_follows_the_transform():
    recording = read(np.exp(series(2) / 15), transform="log", tick=0.01).recordings[0]
    assert_allclose(recording.tick, 0.01 / np.exp(recording.states), rtol=1e-3)


def test_every_repeat_of_an_exact_value_is_stale_and_lengthens_the_next_step():
    values, fresh = gone_stale(series(3), 0.2, 0)
    data, missing = read(values).informative, read(np.where(fresh, values, np.nan))
    assert_array_equal([data.x, data.y, data.step], [missing.x, missing.y, missing.step])


@pytest.mark.parametrize("tick", [0.02, 0.25])
def test_the_share_of_stale_values_is_told_from_rounding(tick):
    data = read(gone_stale(tick * np.round(series(4) / tick), 0.1, 0)[0])
    assert data.stale.mean() == pytest.approx(0.1, abs=0.02)
    assert data.informative.step.sum() == pytest.approx(len(data), abs=2)


def test_gas_prices_have_their_cents_and_about_5_percent_are_stale():
    data = read(jd.datasets.henry_hub())
    assert_allclose(data.recordings[0].tick, 0.01)
    assert data.stale.mean() == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize(("tick", "levels"), [(0.05, 5), (3.0, 3)])
def test_the_drift_is_too_smooth_to_dig_a_well_at_each_tick(tick, levels):
    assert measure(read(tick * np.round(series(1) / tick))).levels == levels
