"""The door: users' series become transitions on one even clock, or a clear error."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from jdbayes.clock import Clock, read_clock
from jdbayes.numerics import Floats

FEWEST_TRANSITIONS = 20
MOST_STILL = 1 / 3


@dataclass(frozen=True)
class Transitions:
    """Pairs x -> y of neighbouring observations, each `clock.dt` apart."""

    x: Floats
    y: Floats
    clock: Clock
    end_times: pd.Index
    path: np.ndarray
    skipped: int
    name: str

    @property
    def dt(self) -> float:
        return self.clock.dt

    def __len__(self) -> int:
        return len(self.x)


def check_dt(dt: Any) -> float:
    if np.ndim(dt) == 0 and hasattr(dt, "item"):
        dt = dt.item()
    if not isinstance(dt, Real) or not 0 < float(dt) < np.inf:
        raise ValueError(
            f"dt must be a positive, finite number, not {dt!r}. "
            "Pass the time between observations, in the unit you want rates in."
        )
    return float(dt)


def check_count(name: str, count: Any, least: int = 1) -> int:
    if not isinstance(count, Integral) or int(count) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {count!r}.")
    return int(count)


def check_points(name: str, points: Any) -> Floats:
    values = np.asarray(points, float)
    if not values.size or not np.isfinite(values).all():
        raise ValueError(f"{name} must be one or more finite numbers.")
    return values


def check_pairs(x: Any, y: Any) -> tuple[Floats, ...]:
    return np.broadcast_arrays(check_points("x", x), check_points("y", y))


def _as_series(path: Any, where: str) -> pd.Series:
    if isinstance(path, pd.DataFrame) and path.shape[1] == 1:
        path = path.iloc[:, 0]
    if not isinstance(path, pd.Series):
        values = path if np.ma.isMaskedArray(path) else np.asarray(path)
        if values.ndim != 1 and values.shape[1:] != (1,):
            raise ValueError(
                f"{where} has shape {values.shape}, but a scalar series has shape (n,). "
                "Pass one column, or a list of series for several paths of one process."
            )
        path = pd.Series(values.reshape(-1))
    if path.empty:
        raise ValueError(f"{where} is empty. Pass a series of observations.")
    path = path.mask(path.isna()).infer_objects()
    kind = pd.api.types.infer_dtype(path)
    if kind not in ("floating", "integer", "mixed-integer-float", "decimal", "empty"):
        raise TypeError(
            f"{where} is not numeric: it holds {kind} values. Pass real numbers; "
            "pd.to_numeric(data, errors='coerce') turns text into numbers and the rest into NaN."
        )
    path = path.astype(float)
    infinite = np.isinf(path.to_numpy())
    if infinite.any():
        raise ValueError(
            f"{where} is infinite at {path.index[infinite][0]} (the log of zero, perhaps). "
            "Replace infinite values by NaN to leave them out."
        )
    return path


def read(data: Any, dt: float | None = None, times: Any = None) -> Transitions:
    """Transitions of one series or a list of them. None spans a missing value or a join."""
    several = isinstance(data, list | tuple) and len(data) > 0 and np.ndim(data[0]) > 0
    paths = [
        _as_series(path, f"data[{i}]" if several else "data")
        for i, path in enumerate(data if several else [data])
    ]
    if dt is not None and times is not None:
        raise ValueError("Pass dt or times, not both.")
    if times is not None:
        each = times if several and np.ndim(times[0]) > 0 else [times] * len(paths)
        if [len(t) for t in each] != [len(path) for path in paths]:
            raise ValueError("times must hold one time for each observation of each path.")
        paths = [p.set_axis(pd.Index(np.asarray(t))) for p, t in zip(paths, each, strict=True)]
    dated = [isinstance(path.index, pd.DatetimeIndex | pd.PeriodIndex) for path in paths]
    paths = [
        path.iloc[::-1] if is_dated and path.index.is_monotonic_decreasing else path
        for path, is_dated in zip(paths, dated, strict=True)
    ]
    clock, adjacent = read_clock([p.index for p in paths], None if dt is None else check_dt(dt))

    starts, ends, labels = [], [], []
    for path, keep in zip(paths, adjacent, strict=True):
        values = path.to_numpy()
        keep = keep & ~np.isnan(values[:-1]) & ~np.isnan(values[1:])
        counted = isinstance(path.index, pd.RangeIndex) and dt is not None
        starts.append(values[:-1][keep])
        ends.append(values[1:][keep])
        labels.append((path.index * clock.dt if counted else path.index)[1:][keep])
    x = np.concatenate(starts)
    if not len(x):
        raise ValueError(
            "data is too short: it has no two neighbouring observations that are not missing. "
            "Pass a longer series."
        )
    return Transitions(
        x=x,
        y=np.concatenate(ends),
        clock=clock,
        end_times=labels[0].append(labels[1:]),
        path=np.repeat(np.arange(len(paths)), [len(part) for part in starts]),
        skipped=sum(len(path) - 1 for path in paths) - len(x),
        name="x" if paths[0].name is None else str(paths[0].name),
    )


def read_for_fitting(data: Any, dt: float | None, times: Any) -> Transitions:
    """As `read`, and refuse series from which nothing can be learned."""
    transitions = read(data, dt, times)
    if len(transitions) < FEWEST_TRANSITIONS:
        raise ValueError(
            f"data is too short: {len(transitions)} transitions, where a fit needs at least "
            f"{FEWEST_TRANSITIONS}. Pass a longer series, or a list of several."
        )
    change = transitions.y - transitions.x
    if not change.any():
        raise ValueError("data is constant, so it has no noise to fit. Pass a series that varies.")
    if (still := np.mean(change == 0)) > MOST_STILL:
        raise ValueError(
            f"data is constant over {still:.0%} of its steps, which would drive sigma to zero. It "
            "is coarsely rounded or stale: keep every k-th observation, so that most steps move."
        )
    if np.ptp(change) <= 8 * np.spacing(np.abs(transitions.y).max()):
        raise ValueError(
            "data changes by a constant amount at every step, so it has no noise to fit. "
            "Check that you passed the observations and not their times."
        )
    return transitions
