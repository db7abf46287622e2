"""How a series counts time, and how long each of its steps is."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jdbayes.numerics import Floats

# Markets close for a day or two at a time, and on few weekdays. More than that is missing data.
LONGEST_CLOSURE, MOST_CLOSED = 3, 0.1
# A step this near a whole number of ticks is taken to be one: times are often printed short.
TICK_TOLERANCE = 0.02
# Daily closing times wander with clock changes and half days.
SAME_TIME_OF_DAY = pd.Timedelta(hours=4)

_DAYS = {"day": 1, "second": 1 / 86400, "minute": 1 / 1440, "hour": 1 / 24, "week": 7}
_MARKET_DAYS: dict[str, float] = {"trading day": 1, "week": 5, "month": 21, "year": 252}
# By calendar, each unit's length in the calendar's own, which comes first.
UNITS: dict[str, dict[str, float]] = {
    "elapsed time": _DAYS | {"month": 30.4375, "year": 365.25},
    "trading days": _MARKET_DAYS,
    "weekdays": _MARKET_DAYS,
    "calendar months": {"month": 1, "year": 12},
}


class Clock(NamedTuple):
    """The usual time between observations, and its unit. Drift and rates are per unit.

    `calendar` is "rows" if dt was given, "numbers" for numeric times, or else a key of `UNITS`.
    """

    dt: float
    unit: str
    calendar: str


def is_dated(index: pd.Index) -> bool:
    return isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)


def in_time_order(table: pd.DataFrame, strict: bool) -> pd.DataFrame:
    """With dates parsed and sorted. If `strict`, times that could be misread are refused."""
    index = table.index.infer_objects()
    if index.inferred_type in ("date", "datetime", "string"):
        with suppress(ValueError):  # other text may be in any order of day and month
            zoned = pd.to_datetime(index[:1], format="ISO8601").tz is not None
            index = pd.to_datetime(index, format="ISO8601", utc=zoned)
    table = table.set_axis(index)
    if is_dated(index) and index.is_monotonic_decreasing and not index.is_monotonic_increasing:
        table = table.iloc[::-1]
    elif is_dated(index) and index.is_unique and not index.hasnans:
        table = table.sort_index()
    if not strict:
        return table
    if index.hasnans:
        raise ValueError("Some times are missing. Drop the rows that have no time.")
    if index.has_duplicates:
        raise ValueError(
            f"The time {index[index.duplicated()][0]} is repeated. Drop or average the repeats, "
            "or pass separate paths as a list. If the clocks went back, give the index its time "
            "zone with tz_localize(zone, ambiguous='infer'), or pass dt=."
        )
    if index.dtype.kind in "iufm" and not index.is_monotonic_increasing:
        raise ValueError(
            "Times must increase, and these are decreasing or out of order. If they are ages, pass "
            "data.set_axis(-data.index).sort_index(), or times=-ages with the oldest row first. "
            "Otherwise pass data.sort_index()."
        )
    return table


def _calendar_gaps(indexes: list[pd.DatetimeIndex]) -> dict[str, NDArray]:
    """The gaps between dates by each calendar that suits them."""
    local = [index.tz_localize(None) for index in indexes]
    days = [index.to_numpy().astype("datetime64[D]") for index in local]
    day_gaps = np.concatenate([np.diff(day).astype(int) for day in days])
    hours = [index - index.normalize() for index in local]
    if day_gaps.min() < 1 or max(h.max() - h.min() for h in hours) > SAME_TIME_OF_DAY:
        elapsed = [np.diff(index - index[0]) / np.timedelta64(1, "D") for index in indexes]
        return {"elapsed time": np.concatenate(elapsed)}
    gaps = {"elapsed time": day_gaps}
    months = np.concatenate([np.diff(12 * index.year + index.month) for index in local])
    if day_gaps.min() > 24 and np.abs(day_gaps - 30.44 * months).max() < 6:
        gaps["calendar months"] = months
    if all(np.is_busday(day).all() for day in days):
        weekdays = np.concatenate([np.busday_count(day[:-1], day[1:]) for day in days])
        gaps["weekdays"] = weekdays
        gaps["trading days"] = np.where(weekdays <= LONGEST_CLOSURE, 1, weekdays)
    return gaps


def _likeliest_calendar(gaps: dict[str, NDArray]) -> str:
    if "calendar months" in gaps:
        return "calendar months"
    days = gaps["elapsed time"]
    if "weekdays" not in gaps or np.mean(days == 1) < 0.25:
        return "elapsed time"
    closed = 1 - gaps["trading days"].sum() / gaps["weekdays"].sum()
    return "trading days" if closed <= MOST_CLOSED else "weekdays"


def _date_gaps(
    indexes: list[pd.Index], unit: str | None, calendar: str | None
) -> tuple[NDArray, str, str]:
    indexes = [i.to_timestamp() if isinstance(i, pd.PeriodIndex) else i for i in indexes]
    if isinstance(indexes[0], pd.TimedeltaIndex):
        elapsed = np.concatenate([np.diff(index.to_numpy()) for index in indexes])
        gaps = {"elapsed time": elapsed / np.timedelta64(1, "D")}
    else:
        gaps = _calendar_gaps([pd.DatetimeIndex(index) for index in indexes])
    if calendar is None:
        calendar = _likeliest_calendar(gaps)
        calendar = calendar if unit is None or unit in UNITS[calendar] else "elapsed time"
    elif calendar not in gaps:
        raise ValueError(
            f"The fit counts time in {calendar}, and these times do not suit that. "
            "Pass dt= in the fit's unit."
        )
    unit = unit or next(iter(UNITS[calendar]))
    if unit not in UNITS[calendar]:
        raise ValueError(f"time_unit must be one of {list(UNITS[calendar])}, not {unit!r}.")
    return gaps[calendar] / UNITS[calendar][unit], unit, calendar


def _evened(gaps: Floats, rounding_error: float) -> tuple[float, Floats]:
    """The usual step, and the gaps, as exact multiples of it if they all nearly are."""
    tick = np.quantile(gaps, 0.1, method="lower")
    tick = gaps[np.abs(gaps / tick - 1) < 2 * TICK_TOLERANCE].mean()
    ticks = np.maximum(np.round(gaps / tick), 1)
    if (np.abs(gaps / tick - ticks) > TICK_TOLERANCE).any():
        return float(np.quantile(gaps, 0.5, method="lower")), gaps
    tick = np.median(gaps / ticks)
    if rounding_error:  # keep no more digits than the times hold, so as to give what dt would
        digits = int(np.clip(-np.log10(rounding_error / gaps.sum()), 4, 12))
        tick = np.float64(f"{gaps.sum() / ticks.sum():.{digits}g}")
    return float(tick), float(tick) * ticks


def read_clock(
    indexes: list[pd.Index], unit: str | None = None, calendar: str | None = None
) -> tuple[Clock, Floats]:
    """The clock of some paths' times, and the steps between those of each path in turn."""
    kinds = {"M" if is_dated(index) else index.dtype.kind for index in indexes}
    error = 0.0
    if kinds in ({"M"}, {"m"}):
        gaps, unit, calendar = _date_gaps(indexes, unit, calendar)
    elif kinds <= set("iuf"):
        times = [index.to_numpy() for index in indexes]
        gaps, unit, calendar = (
            np.concatenate(list(map(np.diff, times))),
            unit or "time unit",
            "numbers",
        )
        error = sum(np.spacing(np.abs(t).max()) for t in times if t.dtype.kind == "f")
    else:
        raise ValueError(
            "The index is neither all dates nor all numbers. Convert it with pd.to_datetime, or "
            "pass dt= to take the rows as evenly spaced."
        )
    dt, steps = _evened(gaps.astype(float), error)
    return Clock(dt, unit, calendar), steps


def times_after(past: pd.Index, clock: Clock, count: int) -> pd.Index | None:
    """The next ticks of the clock, if `past` holds times. Future holidays are not known."""
    ticks, last = 1 + np.arange(count), past[-1]
    if clock.calendar == "rows":  # dt counts the rows, so their labels have a clock of their own
        ordered = past.is_unique and past.is_monotonic_increasing and len(past) > 1
        if not ordered or not (is_dated(past) or past.dtype.kind in "iufm"):
            return None
        clock = read_clock([past])[0]
    if clock.calendar == "numbers":
        whole = past.dtype.kind in "iu" and clock.dt.is_integer()
        return pd.Index(last + ticks * (int(clock.dt) if whole else clock.dt))
    if isinstance(past, pd.PeriodIndex):
        starts: Any = times_after(past.to_timestamp(), clock, count)
        return starts.to_period(past.freq)
    length = clock.dt * UNITS[clock.calendar][clock.unit]
    if clock.calendar == "calendar months":
        dates = pd.DatetimeIndex([last + pd.DateOffset(months=round(length * k)) for k in ticks])
        return dates + pd.offsets.MonthEnd(0) if past[-12:].is_month_end.all() else dates  # type: ignore[attr-defined]
    if clock.calendar != "elapsed time":
        return pd.date_range(last, periods=count + 1, freq=f"{round(length)}B")[1:]
    step = pd.Timedelta(microseconds=round(length * 86400e6))
    if is_dated(past) and step == pd.Timedelta(
        days=step.days
    ):  # the same hour after a clock change
        return pd.date_range(last, periods=count + 1, freq=pd.DateOffset(days=step.days))[1:]
    return last + pd.to_timedelta(ticks * step)
