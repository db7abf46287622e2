import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import jdbayes as jd
from jdbayes.observations import read, read_like
from jdbayes.observations.clock import times_after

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
        (np.repeat(np.sign(WALK) + np.arange(60) // 9, 20), {}, r"constant over 9\d%.*every k-th"),
        (np.broadcast_to(0.0, 10**9), {}, "rows of data would be 1,000,000,000"),
        (np.random.default_rng(0).random((600_000, 2)), {}, "imputed would be 1,199,998"),
        (WALK, {"chains": 10**6}, "chains must be at most"),
        (WALK, {"transform": "sqrt"}, "transform must be"),
        (TABLE, {"transform": {"c": "log"}}, r"transform names \['c'\]"),
        (WALK - WALK[7], {"transform": "log"}, "positive, but data holds .* at "),
        (np.exp(WALK), {"transform": "logit"}, "between 0 and 1"),
        (WALK, {"tick": -1}, "tick must be"),
        (dated("D"), {"time_unit": "fortnight"}, "time_unit must be one of"),
        (WALK, {"times": 0.5}, "times must be an array"),
        (WALK, {"method": "euler"}, "method must be"),
        (WALK - 99, {"model": jd.models.cir()}, "positive levels"),
        (PLANE, {"model": jd.models.merton()}, "scalar series"),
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
        (WALK, {"times": np.arange(60) // 2}, "repeated"),
        (WALK, {"times": -np.arange(60)}, "must increase.*ages"),
        (dated("h", "2021-10-30", tz="CET").tz_localize(None), {}, "repeated.*tz_localize"),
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
        lambda x: x.astype(np.float32),
        lambda x: pd.Series(x, dtype="Int64"),
        lambda x: pd.Series(x, dtype="Float32"),
        lambda x: {"x": x},
        xr.DataArray,
        pl.Series,
        lambda x: [pl.DataFrame({"x": x})],
    ],
)
def test_every_container_gives_the_same_transitions(form):
    data = read(form(WALK))
    assert_array_equal([data.x, data.y], [WALK[:-1], WALK[1:]])
    assert data.dt == 1


@pytest.mark.parametrize(
    "data",
    [
        PLANE,
        PLANE.tolist(),
        TABLE,
        [TABLE[:31], TABLE[30:][["b", "a"]]],
        pl.DataFrame(PLANE),
        xr.DataArray(PLANE.T, dims=["column", "time"]),
        xr.Dataset(TABLE),
    ],
)
def test_every_table_gives_the_same_transitions(data):
    transitions = read(data)
    assert_array_equal([transitions.x, transitions.y], [PLANE[:-1], PLANE[1:]])


def test_a_row_with_a_coordinate_missing_counts_as_missing_by_name():
    data = read(TABLE.assign(b=TABLE.b.mask(TABLE.index == 5)))
    assert_array_equal(data.x, np.delete(PLANE[:-1], 5, axis=0))
    assert_array_equal(data.step, 1 + (np.arange(58) == 4))
    assert (data.lacking, data.names) == ((0, 1), ("a", "b"))


@pytest.mark.parametrize(
    "first",
    [[1.0, 2.0, None, 4.0, 5.0], pl.Series([1, 2, None, 4, 5]), pd.array([1, 2, None, 4, 5])],
)
def test_missing_values_lengthen_a_step_and_no_step_spans_a_join(first):
    data = read(
        [
            pd.Series(first) if isinstance(first, pd.arrays.IntegerArray) else first,
            np.ma.masked_equal([-1, 7, 8, -1], -1),
            [9.0],
        ],
        dt=0.5,
    )
    assert_array_equal(
        [data.x, data.y, data.step], [[1, 2, 4, 7], [2, 4, 5, 8], [0.5, 1, 0.5, 0.5]]
    )
    assert_array_equal(data.end_times, [0.5, 1.5, 2.0, 1.0])


def test_a_very_long_gap_stays_a_transition_but_is_not_fitted():
    data = read(WALK, times=np.arange(60) + 1000 * (np.arange(60) > 30))
    assert (len(data), data.step.max()) == (59, 1001)
    assert_array_equal(data.informative.step, np.ones(58))


@pytest.mark.parametrize(
    ("times", "dt"),
    [
        (0.1 * np.arange(60), 0.1),
        (1_700_000_000_000_000_000 + 3 * np.arange(60), 3),
        (1.7e9 + 0.001 * np.arange(60), 0.001),
        (np.datetime64("2024-01-01", "ns") + np.timedelta64(7, "ns") * np.arange(60), 7 / 86400e9),
    ],
)
def test_times_on_an_even_clock_equal_dt(times, dt):
    assert_allclose(read(WALK, times=times).step, read(WALK, dt).step, rtol=1e-15)


def test_values_that_share_one_date_keep_their_order():
    one_day = pd.Series(WALK, pd.DatetimeIndex(["2024-01-02"] * len(WALK)))
    np.testing.assert_array_equal(read(one_day, 1.0).y, WALK[1:])


def test_uneven_times_keep_their_steps():
    gaps = np.random.default_rng(0).integers(1, 10**9, 59)
    nanoseconds = 1_700_000_000_000_000_000 + np.append(0, gaps.cumsum())
    assert_array_equal(read(WALK, times=nanoseconds).step, gaps)
    assert_allclose(
        read(WALK, times=pd.to_datetime(nanoseconds), time_unit="second").step, gaps / 1e9
    )


@pytest.mark.parametrize(
    ("series", "dt", "unit"),
    [
        (dated("D"), 1, "day"),
        (dated("D", tz="Europe/Copenhagen"), 1, "day"),
        (dated("D")[::-1], 1, "day"),
        (dated("D").sample(frac=1, random_state=0), 1, "day"),
        (dated("D").rename(str), 1, "day"),
        (dated("D").rename(pd.Timestamp.date), 1, "day"),
        (dated("D").reset_index(), 1, "day"),
        (dated("D").to_xarray(), 1, "day"),
        (pl.DataFrame({"on": dated("D").index.to_numpy(), "x": WALK}), 1, "day"),
        (dated("B", "2021-02-01 16:00", tz="America/New_York").tz_convert("UTC"), 1, "trading day"),
        (dated("h", "2021-10-30", tz="CET").rename(pd.Timestamp.isoformat), 1 / 24, "day"),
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
    assert (data.step == data.dt).all()
    assert_array_equal(data.y, WALK[1:])


@pytest.mark.parametrize(
    ("freq", "unit", "steps"),
    [
        ("B", "year", {1 / 252}),
        ("B", "day", {1, 3}),
        ("ME", "year", {1 / 12}),
        ("h", "minute", {60}),
    ],
)
def test_a_time_unit_overrides_the_clocks_own(freq, unit, steps):
    data = read(dated(freq), time_unit=unit)
    assert (set(data.step.round(12)), data.clock.unit) == (set(np.round([*steps], 12)), unit)


def test_holidays_take_no_time_but_many_missing_weekdays_do():
    series = dated("B")
    holidays = series.mask(np.arange(60) % 25 == 7)
    assert set(read(holidays).step) == set(read(holidays.dropna()).step) == {1}
    assert set(read(series.mask(np.arange(60) % 4 == 1)).step) == {1, 2}


def test_new_data_take_the_clock_of_the_fit():
    fitted = read(dated("B"), time_unit="year")
    assert_allclose(read_like(fitted, dated("B")[3:7], None, None).step, 1 / 252)
    assert_allclose(read_like(fitted, WALK, None, None).step, 1 / 252)
    with pytest.raises(ValueError, match="trading days, and these times do not suit"):
        read_like(fitted, dated("D"), None, None)
    with pytest.raises(ValueError, match="only one of it and the new data has dates"):
        read_like(read(WALK), dated("D"), None, None)


@pytest.mark.parametrize("dt", [None, 0.5])
@pytest.mark.parametrize(
    "series",
    [
        *(dated(freq) for freq in ("D", "B", "W", "ME", "QS", "YE", "90min")),
        dated("D", "2021-01-31", tz="CET"),
        dated("h", "2021-03-25 20:00", tz="CET"),
        dated("ME").to_period(),
        pd.Series(WALK, 1900 + 2 * np.arange(60)),
    ],
)
def test_future_times_continue_the_calendar(series, dt):
    data = read(series.iloc[:50], dt)
    assert times_after(data.end_times, data.clock, 10).equals(series.index[50:])


def test_a_transform_is_taken_by_column():
    table = TABLE.assign(a=np.exp(TABLE.a / 10))
    data = read(table, transform={"a": "log"})
    assert_allclose(data.y, PLANE[1:] / [10, 1], atol=1e-12)
    assert data.state_names == ("log a", "b")


@pytest.mark.parametrize("kind", ["log", "logit", "asinh"])
def test_a_transform_has_its_inverse_and_jacobian(kind):
    values = np.linspace(0.05, 0.95, 30)[:, None]
    transform = read(values, transform=kind).transform
    states, nudged = (transform.forward(values + nudge, "x") for nudge in (0, 1e-7))
    assert_allclose(transform.inverse(states), values)
    assert_allclose(
        transform.log_jacobian(states), np.log((nudged - states)[:, 0] / 1e-7), atol=1e-5
    )
