"""Which even clock a series is on, and which of its neighbouring rows are one tick apart."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# Markets close for a holiday or two; a longer hole is missing data.
LONGEST_CLOSURE = 3
TICK_TOLERANCE = 1e-3


class Clock(NamedTuple):
    """The time between observations, and its unit. Drift and rates are per unit."""

    dt: float
    unit: str
    given: bool = False

    def shares_unit(self, other: "Clock") -> bool:
        """A short run of trading days looks like days, and a slice of steps like any numbers."""
        return {self.unit, other.unit} in (
            {self.unit},
            {"day", "trading day"},
            {"step", "time unit"},
        )


def _date_gaps(indexes: list[pd.DatetimeIndex]) -> tuple[list[NDArray], str]:
    """Gaps between dates in the calendar's own unit, so that months and weekends are even."""
    local = [index.tz_localize(None) for index in indexes]
    days = [index.to_numpy().astype("datetime64[D]") for index in local]
    day_gaps = np.concatenate([np.diff(day).astype(int) for day in days])
    months = [np.diff(12 * index.year + index.month) for index in local]
    if day_gaps.min() > 24 and np.abs(day_gaps - 30.44 * np.concatenate(months)).max() < 6:
        return months, "month"
    if day_gaps.min() < 1:
        return [
            np.diff((index - index[0]).to_numpy()) / np.timedelta64(1, "D") for index in indexes
        ], "day"
    if np.median(day_gaps) == 1 and day_gaps.max() > 2 and all(np.is_busday(d).all() for d in days):
        gaps = [np.busday_count(day[:-1], day[1:]) for day in days]
        return [np.where(gap <= LONGEST_CLOSURE, 1, gap) for gap in gaps], "trading day"
    return [np.diff(day).astype(int) for day in days], "day"


def _check_order(index: pd.Index) -> None:
    if index.hasnans:
        raise ValueError("Some times are missing. Drop the rows that have no time.")
    if index.has_duplicates:
        raise ValueError(
            f"The time {index[index.duplicated()][0]} is repeated. Drop or average the repeats, "
            "or pass separate paths as a list."
        )
    if not index.is_monotonic_increasing:
        raise ValueError(
            "Times must increase. Sort the rows with data.sort_index(); if the index is an age, "
            "reverse the rows and pass times=-ages."
        )


def _gaps(indexes: list[pd.Index]) -> tuple[list[NDArray], str]:
    indexes = [i.to_timestamp() if isinstance(i, pd.PeriodIndex) else i for i in indexes]
    if all(index.inferred_type in ("date", "datetime", "datetime64") for index in indexes):
        return _date_gaps([pd.DatetimeIndex(index) for index in indexes])
    if all(isinstance(index, pd.TimedeltaIndex) for index in indexes):
        return [np.diff(index) / np.timedelta64(1, "D") for index in indexes], "day"
    if all(pd.api.types.is_numeric_dtype(index) for index in indexes):
        counted = all(index.equals(pd.RangeIndex(len(index))) for index in indexes)
        return [np.diff(index.to_numpy()) for index in indexes], "step" if counted else "time unit"
    raise ValueError(
        "The index is neither all dates nor all numbers. Convert it with pd.to_datetime, or pass "
        "dt= to take the rows as evenly spaced."
    )


def read_clock(indexes: list[pd.Index], dt: float | None) -> tuple[Clock, list[NDArray[np.bool_]]]:
    """The clock, and for each path a flag per neighbouring pair that is one tick apart.

    With `dt`, rows are evenly spaced whatever their labels.
    """
    for index in indexes:
        if dt is None or isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
            _check_order(index)
    if dt is not None or all(len(index) < 2 for index in indexes):
        return Clock(dt or 1.0, "time unit", given=True), [
            np.ones(len(i) - 1, bool) for i in indexes
        ]
    gaps, unit = _gaps(indexes)
    pooled = np.concatenate(gaps).astype(float)
    tick = np.quantile(pooled, 0.25, method="lower")
    ticks = pooled / tick
    single = np.abs(ticks - 1) < TICK_TOLERANCE
    whole = np.abs(ticks - np.maximum(np.round(ticks), 1)) < TICK_TOLERANCE * ticks
    if not whole.all() or single.mean() < 0.5:
        raise ValueError(
            f"The observations are unevenly spaced: steps run from {pooled.min():g} to "
            f"{pooled.max():g} ({unit}). Resample them onto an even clock, or pass dt= to take "
            "the rows as evenly spaced."
        )
    return Clock(float(pooled[single].mean()), unit), np.split(
        single, np.cumsum([len(gap) for gap in gaps])[:-1]
    )
