import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import jdbayes as jd
from jdbayes.observations import read

WALK = np.random.default_rng(0).integers(-9, 10, 60).cumsum().astype(float)

PLANE = np.column_stack([WALK, np.random.default_rng(1).normal(size=60)])
TABLE = pd.DataFrame(PLANE, columns=["a", "b"])


def dated(freq, start="2021-02-01", **options):
    return pd.Series(WALK, pd.date_range(start, periods=len(WALK), freq=freq, **options))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.r_[WALK, np.inf], {}, "infinite at 60.*NaN"),
        (np.ones(50), {}, "constant.*varies"),
        (np.arange(50) / 10, {}, "constant amount"),
        (np.repeat(WALK, 2), {}, r"constant over 5\d%.*every k-th"),
        ([], {}, "empty"),
        ([WALK, []], {}, r"data\[1\] is empty"),
        (WALK[:5], {}, "too short.*at least 20"),
        (WALK[:1], {}, "too short"),
        (np.full(50, np.nan), {}, "too short"),
        (list("abc" * 20), {}, "not numeric.*to_numeric"),
        (WALK + 1j, {}, "not numeric"),
        (WALK > 0, {}, "not numeric"),
        (None, {}, "shape"),
        (PLANE.T, {}, r"shape \(2, 60\).*Transpose"),
        (PLANE[:30], {}, "too short.*at least 40"),
        (PLANE, {"likelihood": "grid"}, "grid is for scalar series"),
        ([PLANE, WALK], {}, "different numbers of coordinates"),
        (TABLE.assign(b=1.0), {}, "'b' of data is constant"),
        (TABLE.assign(b="text"), {}, "'b' of data is not numeric"),
        (2 * [TABLE.assign(c=TABLE.a - 2 * TABLE.b)], {}, "'c' of data has no noise of its own"),
        (2 * [TABLE.assign(c=TABLE.a.shift())], {}, "'c' of data has no noise of its own"),
        (TABLE[["a", "a"]], {}, "same name"),
        ([TABLE, TABLE.rename(columns={"b": "c"})], {}, r"data\[1\] has the columns"),
        (PLANE, {"model": jd.models.jump_diffusion(sigma=np.eye(3))}, "sigma has shape"),
        (PLANE, {"model": jd.models.jump_diffusion(sizes=dist.Normal())}, "sizes has shape"),
        (PLANE, {"model": jd.models.jump_diffusion(scale=[1, 2, 3])}, "once for each of 2"),
        (WALK, {"model": jd.models.jump_diffusion(scale=[1, 2])}, "scalar series"),
        (WALK, {"dt": 0}, "dt must be a positive"),
        (WALK, {"dt": -1.0}, "dt must be a positive"),
        (WALK, {"dt": np.nan}, "dt must be a positive"),
        (WALK, {"dt": "1"}, "dt must be a positive"),
        (WALK, {"dt": 1, "times": np.arange(60)}, "not both"),
        (WALK, {"times": np.arange(59)}, "one time for each"),
        (WALK, {"times": np.arange(60) ** 1.5}, "unevenly"),
        (WALK, {"times": np.arange(60) // 2}, "repeated"),
        (WALK, {"times": -np.arange(60)}, "must increase"),
        (pd.Series(WALK, [f"row {i:02}" for i in range(60)]), {}, "to_datetime"),
        (WALK, {"likelihood": "euler"}, "'auto', 'grid' or 'skeleton'"),
        (WALK, {"chains": 0}, "chains must"),
        (WALK, {"draws": 2.5}, "draws must"),
        (WALK, {"model": jd.models.jump_diffusion}, "calling a function"),
    ],
)
def test_bad_input_is_refused_by_name(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jd.fit(data, **options)


@pytest.mark.parametrize(
    "form",
    [
        list,
        pd.Series,
        pd.DataFrame,
        jnp.asarray,
        lambda x: [x],
        lambda x: x[:, None],
        lambda x: x.astype(int),
        lambda x: x.astype(object),
        lambda x: pd.Series(x, dtype="Int64"),
    ],
)
def test_every_container_gives_the_same_transitions(form):
    data = read(form(WALK))
    assert_array_equal([data.x, data.y], [WALK[:-1], WALK[1:]])
    assert data.dt == 1


@pytest.mark.parametrize(
    "data", [PLANE, PLANE.tolist(), TABLE, [TABLE[:31], TABLE[30:][["b", "a"]]]]
)
def test_every_table_gives_the_same_transitions(data):
    transitions = read(data)
    assert_array_equal([transitions.x, transitions.y], [PLANE[:-1], PLANE[1:]])


def test_a_row_with_a_coordinate_missing_is_left_out():
    data = read(TABLE.assign(b=TABLE.b.mask(TABLE.index == 5)))
    assert_array_equal(data.x, np.delete(PLANE[:-1], [4, 5], axis=0))
    assert (data.skipped, data.names) == (2, ("a", "b"))


def test_no_transition_spans_a_gap_or_a_join():
    data = read([[1.0, 2.0, None, 4.0, 5.0], np.ma.masked_equal([7, 8, -1], -1)], dt=0.5)
    assert_array_equal([data.x, data.y], [[1, 4, 7], [2, 5, 8]])
    assert_array_equal(data.end_times, [0.5, 2.0, 0.5])
    assert data.skipped == 3
    assert_array_equal(read([1.0, 2, 3, 4, 5], times=[0, 2, 4, 10, 12]).y, [2, 3, 5])


def test_times_on_an_even_clock_equal_dt():
    assert read(WALK, times=0.1 * np.arange(60)).dt == pytest.approx(0.1, rel=1e-12)
    assert read(WALK, times=1_700_000_000_000_000_000 + 3 * np.arange(60)).dt == 3


@pytest.mark.parametrize(
    ("series", "dt", "unit"),
    [
        (dated("D"), 1, "day"),
        (dated("D", tz="Europe/Copenhagen"), 1, "day"),
        (dated("D")[::-1], 1, "day"),
        (dated("B"), 1, "trading day"),
        (dated("W"), 7, "day"),
        (dated("4W"), 28, "day"),
        (dated("ME"), 1, "month"),
        (dated("BMS"), 1, "month"),
        (dated("YS"), 12, "month"),
        (dated("ME").to_period(), 1, "month"),
        (dated("h", "2021-03-27", tz="Europe/Copenhagen"), 1 / 24, "day"),
    ],
)
def test_calendars_are_even_clocks(series, dt, unit):
    data = read(series)
    assert (data.dt, data.clock.unit) == (pytest.approx(dt), unit)
    assert_array_equal(data.y, WALK[1:])


def test_gas_prices_lose_only_their_blank_and_their_hole():
    prices = jd.datasets.henry_hub()
    data = read(prices)
    lost = prices.index[1:].difference(data.end_times)
    assert list(lost.strftime("%F")) == ["2005-10-07", "2018-01-05", "2018-01-08"]
