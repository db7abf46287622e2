"""The overview figure of a scalar series."""

from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jdbayes.numerics import Floats
from jdbayes.observations import Transitions

if TYPE_CHECKING:
    from jdbayes.results.fit import Fit

CURVE, JUMP = "tab:blue", "tab:red"


def _bands(axes: Axes, draws: xr.DataArray, title: str, label: str) -> None:
    at = draws[draws.dims[-1]]
    low, lower, median, upper, high = np.quantile(draws, [0.05, 0.25, 0.5, 0.75, 0.95], axis=(0, 1))
    axes.fill_between(at, low, high, color=CURVE, alpha=0.18, linewidth=0, label="90%")
    axes.fill_between(at, lower, upper, color=CURVE, alpha=0.3, linewidth=0, label="50%")
    axes.plot(at, median, color=CURVE, label="median")
    axes.set_title(title)
    axes.set_xlabel(label, parse_math=False)
    axes.margins(x=0)


def series(axes: Axes, data: Transitions, coordinate: int, probability: Floats) -> None:
    x, y = (states[:, coordinate] for states in data.vectors)
    times = (
        data.end_times.to_timestamp()
        if isinstance(data.end_times, pd.PeriodIndex)
        else data.end_times
    )
    label = "" if isinstance(times, pd.DatetimeIndex) else "time"
    if not times.is_monotonic_increasing or times.dtype.kind not in "Mif":
        times, label = pd.RangeIndex(len(data)), "transition"
    joined = np.append(y[:-1] == x[1:], True)
    axes.plot(times, np.where(joined, y, np.nan), color="0.45", linewidth=0.6)
    likely = probability > 0.9
    size = np.abs(y - x)
    area = 4 + 50 * size[likely] / size.max()
    legend = f"{likely.sum()} jumps of probability over 90%, by size"
    axes.scatter(
        times[likely], y[likely], area, JUMP, alpha=0.6, linewidths=0, zorder=3, label=legend
    )
    axes.set(title="Series and jump dates", xlabel=label)
    axes.set_ylabel(data.names[coordinate], parse_math=False)
    axes.margins(x=0.005)
    axes.legend(loc="upper left", frameon=False)


def _levy_density(axes: Axes, fit: "Fit") -> None:
    data = fit.transitions
    reach = max(1.15 * np.abs(data.y - data.x).max(), 2 * fit.edge)
    density = fit.levy_density(
        fit.edge * np.sinh(np.arcsinh(reach / fit.edge) * np.linspace(-1, 1, 128))
    )
    _bands(axes, density, f"Lévy density, per {data.clock.unit} and size", "jump size")
    axes.axvspan(-fit.edge, fit.edge, color="0.85", zorder=0, label="counted as diffusion")
    top = float(density.quantile(0.95, ("chain", "draw")).max())
    if top > 0:  # down to a tenth of one jump in the whole series
        floor = min(0.1 / (len(data) * data.dt * reach), top / 100)
        axes.set(yscale="log", ylim=(floor, 2 * top))


def overview(fit: "Fit") -> Figure:
    data = fit.transitions
    mosaic: list = [["series", "series"], ["drift", "sigma"], ["rate", "levy"]]
    figure, axes = plt.subplot_mosaic(mosaic, figsize=(11, 10), layout="constrained")
    states, unit = np.linspace(data.x.min(), data.x.max(), 128), data.clock.unit
    series(axes["series"], data, 0, fit.jump_probability().to_numpy())
    _bands(axes["drift"], fit.drift(states), f"Drift, per {unit}", data.name)
    axes["drift"].axhline(0, color="0.5", linewidth=0.6)
    axes["drift"].legend(frameon=False)
    _bands(axes["sigma"], fit.sigma(states), f"Sigma, per √({unit})", data.name)
    _bands(
        axes["rate"], fit.jump_rate(states), f"Jumps above {fit.edge:.3g}, per {unit}", data.name
    )
    for name in ("sigma", "rate"):
        axes[name].set_ylim(0, 1.1 * axes[name].get_ylim()[1])
    _levy_density(axes["levy"], fit)
    axes["levy"].legend(handles=axes["levy"].patches, frameon=False)
    return figure
