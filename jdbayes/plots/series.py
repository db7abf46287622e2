"""The series through time: its jumps, and its forecast."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from jdbayes.observations import Transitions
from jdbayes.plots.style import DATA, JUMP, bands, labelled
from jdbayes.results.diffusion_fit import DiffusionFit
from jdbayes.results.fit import Fit


def _plottable(times: pd.Index) -> pd.Index:
    return times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times


def observed(ax: Axes | None, data: Transitions, coordinate: int, title: str) -> tuple:
    """The axes, and the times and values that were drawn on them."""
    times, values = (
        _plottable(data.end_times),
        data.transform.inverse(data.vectors[1])[:, coordinate],
    )
    label = "" if isinstance(times, pd.DatetimeIndex) else "time"
    if not (times.is_monotonic_increasing and times.is_unique) or times.dtype.kind not in "Mif":
        times, label = pd.RangeIndex(len(data)), "transition"
    ax = labelled(ax, title, label, data.names[coordinate])
    ax.plot(
        times,
        np.where(np.append(data.follows[1:], True), values, np.nan),
        color=DATA,
        linewidth=0.6,
    )
    if data.transform.kinds[coordinate] == "log" and values.max() > 10 * values.min():
        ax.set_yscale("log")
    if isinstance(times, pd.DatetimeIndex):
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    if data.labels:
        ax.set_yticks(range(len(data.labels)), map(str, data.labels), parse_math=False)
    ax.margins(x=0.005)
    return ax, times, values


def jumps(fit: DiffusionFit, ax: Axes | None = None, coordinate: Any = 0) -> Axes:
    """The series, marked where a jump has a probability over 90%."""
    data = fit.transitions
    axis, likely = data.position_of(coordinate), fit.jump_probability().to_numpy() > 0.9
    ax, times, values = observed(ax, data, axis, "Series and jump dates")
    size = np.abs(np.subtract(*data.vectors))[:, axis]
    legend = f"{likely.sum()} jumps of probability over 90%, by size"
    area = 4 + 50 * size[likely] / size.max()
    ax.scatter(
        times[likely], values[likely], area, JUMP, alpha=0.6, linewidths=0, zorder=3, label=legend
    )
    ax.margins(y=0.15)  # room for the legend
    ax.legend(loc="upper left", frameon=False)
    return ax


def forecast(
    fit: Fit, steps: int, ax: Axes | None = None, coordinate: Any = 0, seed: int = 0
) -> Axes:
    """The fan of `fit.forecast(steps)`, after three times as many of the last observations."""
    data, paths = fit.transitions, fit.forecast(steps, seed=seed)
    if data.labels:
        raise ValueError("Labels have no fan. Count them in fit.forecast(steps) instead.")
    axis, recent = data.position_of(coordinate), np.flatnonzero(data.path == data.path[-1])
    ax, past, _ = observed(ax, data.take(recent[-max(3 * steps, 30) :]), axis, "Forecast")
    counted = ax.get_xlabel() == "transition" or "time" not in paths.coords
    times = past[-1] + paths["step"] if counted else _plottable(paths["time"].to_index())
    bands(ax, times, paths if data.dimension == 1 else paths[..., axis])
    ax.legend(frameon=False)
    return ax
