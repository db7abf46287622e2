"""The door: users' series become transitions on one even clock, or a clear error."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from jdbayes.clock import Clock, read_clock
from jdbayes.numerics import Floats

FEWEST_TRANSITIONS = 20
MOST_STILL = 1 / 3
MOST_DIMENSIONS = 8


@dataclass(frozen=True)
class Transitions:
    """Pairs x -> y of neighbouring observations, each `clock.dt` apart.

    They have shape (n,) for a scalar series and (n, d) otherwise. `labelled` says whether the user
    chose the coordinates' `names`.
    """

    x: Floats
    y: Floats
    clock: Clock
    end_times: pd.Index
    path: np.ndarray
    skipped: int
    names: tuple[str, ...]
    labelled: bool

    @property
    def name(self) -> str:
        return ", ".join(self.names)

    @property
    def dimension(self) -> int:
        return len(self.names)

    @property
    def vectors(self) -> tuple[Floats, Floats]:
        """x and y as (n, d), in one dimension too."""
        return self.x.reshape(len(self), -1), self.y.reshape(len(self), -1)

    @property
    def dt(self) -> float:
        return self.clock.dt

    def __len__(self) -> int:
        return len(self.x)

    def take(self, index: np.ndarray) -> "Transitions":
        rows = {name: getattr(self, name)[index] for name in ("x", "y", "end_times", "path")}
        return replace(self, **rows)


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
    starts, ends = check_points("x", x), check_points("y", y)
    try:
        return np.broadcast_arrays(starts, ends)
    except ValueError:
        raise ValueError(
            f"x and y are taken in pairs, but their shapes are {starts.shape} and {ends.shape}."
        ) from None


def in_order(table: pd.DataFrame, names: tuple[str, ...], where: str) -> pd.DataFrame:
    """The columns with these names, whatever order they came in."""
    table = table.rename(columns=str)
    if sorted(table.columns) != sorted(names):
        raise ValueError(f"{where} has the columns {list(table.columns)}, not {list(names)}.")
    return table[list(names)]


def _as_numbers(column: pd.Series, where: str) -> pd.Series:
    column = column.mask(column.isna()).infer_objects()
    kind = pd.api.types.infer_dtype(column)
    if kind not in ("floating", "integer", "mixed-integer-float", "decimal", "empty"):
        raise TypeError(
            f"{where} is not numeric: it holds {kind} values. Pass real numbers, with any dates as "
            "the index; pd.to_numeric(data, errors='coerce') turns text into numbers or NaN."
        )
    column = column.astype(float)
    infinite = np.isinf(column.to_numpy())
    if infinite.any():
        raise ValueError(
            f"{where} is infinite at {column.index[infinite][0]} (the log of zero, perhaps). "
            "Replace infinite values by NaN to leave them out."
        )
    return column


def _as_table(path: Any, where: str) -> pd.DataFrame:
    if not isinstance(path, pd.Series | pd.DataFrame):
        path = path if np.ma.isMaskedArray(path) else np.asarray(path)
    if path.ndim not in (1, 2) or max(path.shape[1:], default=1) > MOST_DIMENSIONS:
        raise ValueError(
            f"{where} has shape {path.shape}, but a series has shape (n,), or (n, d) with d at "
            f"most {MOST_DIMENSIONS}. Transpose it if its rows are coordinates, or pass "
            "list(data) if they are separate paths of one process."
        )
    table = pd.DataFrame(path)
    if table.empty:
        raise ValueError(f"{where} is empty. Pass a series of observations.")
    if table.columns.map(str).has_duplicates:
        raise ValueError(f"{where} has two columns with the same name. Rename one.")
    if table.shape[1] == 1:
        return _as_numbers(table.iloc[:, 0], where).to_frame()
    return table.apply(lambda column: _as_numbers(column, f"Column {column.name!r} of {where}"))


def _is_labelled(table: pd.DataFrame) -> bool:
    return list(table.columns) != list(range(table.shape[1]))


def _as_tables(data: Any) -> list[pd.DataFrame]:
    """One table for each path, all with the same columns."""
    several = isinstance(data, list | tuple) and len(data) > 0 and np.ndim(data[0]) > 0
    if several and np.ndim(data[0]) == 1 and all(isinstance(row, list | tuple) for row in data):
        lengths = {len(row) for row in data}  # plain nested lists may be the rows of one series
        several = len(lengths) > 1 or not len(data[0]) <= MOST_DIMENSIONS < len(data)
    if not several:
        return [_as_table(data, "data")]
    tables = [_as_table(path, f"data[{i}]") for i, path in enumerate(data)]
    if len(widths := {table.shape[1] for table in tables}) > 1:
        raise ValueError(f"The paths have different numbers of coordinates: {sorted(widths)}.")
    names = next((tuple(map(str, t.columns)) for t in tables if _is_labelled(t)), None)
    if names is None or len(names) == 1:
        return tables
    return [
        in_order(table, names, f"data[{i}]")
        if _is_labelled(table)
        else table.set_axis(names, axis=1)
        for i, table in enumerate(tables)
    ]


def read(data: Any, dt: float | None = None, times: Any = None) -> Transitions:
    """Transitions of one series or a list of them. None spans a join, or a row with a gap."""
    paths = _as_tables(data)
    if dt is not None and times is not None:
        raise ValueError("Pass dt or times, not both.")
    if times is not None:
        each = times if np.ndim(next(iter(times), 0)) > 0 else [times] * len(paths)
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
        whole = ~np.isnan(values).any(1)
        keep = keep & whole[:-1] & whole[1:]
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
    y, d, labelled = np.concatenate(ends), x.shape[1], _is_labelled(paths[0])
    unlabelled = ["x"] if d == 1 else [f"x{i}" for i in range(d)]
    return Transitions(
        x=x[:, 0] if d == 1 else x,
        y=y[:, 0] if d == 1 else y,
        clock=clock,
        end_times=labels[0].append(labels[1:]),
        path=np.repeat(np.arange(len(paths)), [len(part) for part in starts]),
        skipped=sum(len(path) - 1 for path in paths) - len(x),
        names=tuple(map(str, paths[0].columns if labelled else unlabelled)),
        labelled=labelled,
    )


def read_like(fitted: Transitions, data: Any, dt: float | None, times: Any) -> Transitions:
    """New data on the clock, and in the coordinates, of some that were fitted."""
    own = fitted.clock
    new = read(data, own.dt if own.given and dt is None and times is None else dt, times)
    if new.clock.unit == "step":
        new = read(data, own.dt)
    elif not new.clock.given and times is None and not own.shares_unit(new.clock):
        raise ValueError(
            f"The fit counts time by the {own.unit} and the new data by the {new.clock.unit}. "
            "Pass dt= in the fit's unit."
        )
    if new.dimension != fitted.dimension:
        raise ValueError(f"data has {new.dimension} coordinates, and the fit {fitted.dimension}.")
    if new.dimension == 1 or not (new.labelled and fitted.labelled):
        return new
    order = in_order(pd.DataFrame([range(new.dimension)], columns=new.names), fitted.names, "data")
    return replace(new, x=new.x[:, order.iloc[0]], y=new.y[:, order.iloc[0]], names=fitted.names)


def _check_varies(x: Floats, y: Floats, where: str) -> None:
    change = y - x
    if not change.any():
        raise ValueError(f"{where} is constant, so it has no noise to fit. Pass one that varies.")
    if (still := np.mean(change == 0)) > MOST_STILL:
        raise ValueError(
            f"{where} is constant over {still:.0%} of its steps, which would drive sigma to zero. "
            "It is coarsely rounded or stale: keep every k-th observation, so that most steps move."
        )
    if np.ptp(change) <= 8 * np.spacing(np.abs(y).max()):
        raise ValueError(
            f"{where} changes by a constant amount at every step, so it has no noise to fit. "
            "Check that you passed the observations and not their times."
        )


def _check_independent(x: Floats, y: Floats, names: tuple[str, ...]) -> None:
    """Each coordinate needs noise of its own, which a copy, a sum or a lag of others lacks."""
    table = np.hstack([x, y - x])
    table = (table - table.mean(0)) / (table.std(0) + 1e-300)
    unexplained = np.abs(np.diag(np.linalg.qr(table, mode="r")))[len(names) :] / np.sqrt(len(x))
    if unexplained.min() < 1e-5:
        raise ValueError(
            f"Column {names[unexplained.argmin()]!r} of data has no noise of its own: it follows "
            "from the other columns or from the previous row. Drop it."
        )


def read_for_fitting(data: Any, dt: float | None, times: Any) -> Transitions:
    """As `read`, and refuse series from which nothing can be learned."""
    transitions = read(data, dt, times)
    (x, y), names = transitions.vectors, transitions.names
    if len(x) < (fewest := FEWEST_TRANSITIONS * len(names)):
        raise ValueError(
            f"data is too short: {len(x)} transitions, where a fit needs at least {fewest}. "
            "Pass a longer series, or a list of several."
        )
    for i, name in enumerate(names):
        _check_varies(x[:, i], y[:, i], f"Column {name!r} of data" if len(names) > 1 else "data")
    if len(names) > 1:
        _check_independent(x, y, names)
    return transitions
