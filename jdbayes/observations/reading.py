"""From a user's data and options to `Transitions`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jdbayes.arguments import check_dt
from jdbayes.numerics import Floats
from jdbayes.observations.clock import UNITS, Clock, in_time_order, read_clock
from jdbayes.observations.recording import Recording, detect
from jdbayes.observations.tables import as_tables, in_order, is_labelled
from jdbayes.observations.transforms import Transform
from jdbayes.observations.transitions import Transitions

FEWEST_TRANSITIONS = 20
# The share of changes that rounding may make zero, in one dimension and in several.
MOST_STILL = 0.9, 0.6


def _is_counted(table: pd.DataFrame) -> bool:
    return table.index.equals(pd.RangeIndex(len(table)))


def _pairs(
    tables: list[pd.DataFrame], transform: Any, dt: float | None, unit: str | None, calendar: Any
) -> Transitions:
    """Neighbouring whole rows. None spans a join between paths."""
    d, labelled = tables[0].shape[1], is_labelled(tables[0])
    unlabelled = ["x"] if d == 1 else [f"x{i}" for i in range(d)]
    names = tuple(map(str, tables[0].columns if labelled else unlabelled))
    transform = transform if isinstance(transform, Transform) else Transform.of(transform, names)
    states, times, rows, path, lacking = [], [], [], [], np.zeros(d, int)
    for i, table in enumerate(tables):
        if dt is None:
            table = in_time_order(table.dropna(how="all"), strict=True)
        elif _is_counted(table):
            table = table.set_axis(dt * np.arange(len(table)))
        else:
            table = in_time_order(table, strict=False)
        values = transform.forward(table.to_numpy(), "data", table.index)
        missing = np.isnan(values)
        lacking += missing[~missing.all(1)].sum(0)
        if len(whole := np.flatnonzero(~missing.any(1))) > 1:
            states.append(values[whole, 0] if d == 1 else values[whole])
            times.append(table.index[whole])
            rows.append(np.diff(whole))
            path.append(np.full(len(whole) - 1, i))
    if not states:
        raise ValueError(
            "data is too short: no path has two observations that are not missing. "
            "Pass a longer series."
        )
    if dt is None:
        clock, step = read_clock(times, unit, calendar)
    else:
        clock, step = Clock(dt, unit or "time unit", "rows"), dt * np.concatenate(rows)
    return Transitions(
        x=np.concatenate([values[:-1] for values in states]),
        y=np.concatenate([values[1:] for values in states]),
        step=step,
        stale=np.zeros(len(step), bool),
        end_times=times[0][1:].append([index[1:] for index in times[1:]]),
        path=np.concatenate(path),
        clock=clock,
        transform=transform,
        recordings=(),
        names=names,
        labelled=labelled,
        lacking=tuple(lacking.tolist()),
    )


def _as_recorded(data: Transitions, recordings: tuple[Recording, ...]) -> Transitions:
    """Call the right share of repeats stale, evenly through time, and lengthen the next step."""
    data, (x, y) = replace(data, recordings=recordings), data.vectors
    repeats = np.flatnonzero((x == y).all(1))
    suspicion = 1 - (1 - data.recorded("suspicion", x[repeats])).prod(1)
    data.stale[repeats] = np.diff(np.floor(0.5 + np.cumsum(suspicion)), prepend=0) > 0
    for i in np.flatnonzero(data.stale[:-1] & data.follows[1:]):
        data.step[i + 1] += data.step[i]
    return data


def _given_ticks(tick: Any, data: Transitions) -> Any:
    """For each coordinate, its tick at each x on the modelled scale, or None to detect it."""
    if tick is None:
        return data.dimension * [None]
    ticks = np.asarray(tick, float)
    if ticks.shape not in ((), (data.dimension,)) or not ((ticks >= 0) & (ticks < np.inf)).all():
        raise ValueError(
            "tick must be the step that the data were rounded to, or 0 if they are exact, once or "
            f"for each column. It is {tick!r}."
        )
    return (ticks * data.transform.slope(data.vectors[0])).T


def _tables(data: Any, dt: float | None, times: Any) -> list[pd.DataFrame]:
    if dt is not None and times is not None:
        raise ValueError("Pass dt or times, not both.")
    return as_tables(data, times)


def read(
    data: Any,
    dt: float | None = None,
    times: Any = None,
    time_unit: str | None = None,
    transform: Any = None,
    tick: Any = None,
) -> Transitions:
    """The transitions of one series, or of a list of them."""
    if not isinstance(time_unit, str | None):
        raise TypeError(f"time_unit must be a word such as 'day' or 'year', not {time_unit!r}.")
    tables = _tables(data, dt, times)
    if times is None and all(map(_is_counted, tables)):
        time_unit = time_unit or ("step" if dt is None else None)
    found = _pairs(tables, transform, None if dt is None else check_dt(dt), time_unit, None)
    x, y = found.vectors
    return _as_recorded(found, tuple(map(detect, x.T, y.T, _given_ticks(tick, found))))


def read_like(fitted: Transitions, data: Any, dt: float | None, times: Any) -> Transitions:
    """New data on the clock, in the coordinates and under the rounding of some that were fitted."""
    tables, own = _tables(data, dt, times), fitted.clock
    if (d := tables[0].shape[1]) != fitted.dimension:
        raise ValueError(f"data has {d} coordinates, and the fit {fitted.dimension}.")
    if d > 1 and fitted.labelled and is_labelled(tables[0]):
        tables = [in_order(table, fitted.names, "data") for table in tables]
    if dt is None and times is None and (own.calendar == "rows" or all(map(_is_counted, tables))):
        dt = own.dt
    dated = own.calendar in UNITS
    counting = (own.unit, own.calendar) if dated else (None, None)
    new = _pairs(tables, fitted.transform, None if dt is None else check_dt(dt), *counting)
    if dt is None and (new.clock.calendar in UNITS) != dated and not (dated and times is not None):
        raise ValueError(
            f"The fit counts time by the {own.unit}, and only one of it and the new data has "
            "dates. Pass dt= or numeric times= in the fit's unit."
        )
    return _as_recorded(new, fitted.recordings)


def _check_varies(x: Floats, y: Floats, where: str, most_still: float) -> None:
    change = y - x
    if (still := np.mean(change == 0)) > most_still:
        raise ValueError(
            f"{where} is constant over {still:.0%} of its steps, so its noise cannot be measured "
            "at this spacing. Keep every k-th observation, so that more steps move."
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


def read_for_fitting(data: Any, *options: Any) -> Transitions:
    """As `read`, and refuse series from which nothing can be learned."""
    transitions = read(data, *options)
    names, several = transitions.names, transitions.dimension > 1
    places = [f"Column {name!r} of data" if several else "data" for name in names]
    for where, moves in zip(places, np.not_equal(*transitions.vectors).any(0), strict=True):
        if not moves:
            raise ValueError(f"{where} is constant, so it has no noise. Pass one that varies.")
    x, y = transitions.informative.vectors
    if len(x) < (fewest := FEWEST_TRANSITIONS * len(names)):
        raise ValueError(
            f"data is too short: {len(x)} transitions, where a fit needs at least {fewest}. "
            "Pass a longer series, or a list of several."
        )
    for i, where in enumerate(places):
        _check_varies(x[:, i], y[:, i], where, MOST_STILL[several])
    if several:
        _check_independent(x, y, names)
    return transitions
