"""The curves of a scalar fit, with their bands."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jdbayes.numerics import Floats
from jdbayes.plots.style import CURVE, DATA, bands, labelled
from jdbayes.results.diffusion_fit import DiffusionFit
from jdbayes.results.fit import Fit


def _states(fit: Fit) -> Floats:
    """Half of them evenly spaced, and half where the data are."""
    x, levels = fit.transitions.x, np.linspace(0, 1, 64)
    if x.ndim > 1:
        raise ValueError("This figure is for a scalar series. See drift_field and jump_contours.")
    return np.sort(np.append(np.quantile(x, levels), x.min() + np.ptp(x) * levels))


def _curve(
    fit: DiffusionFit, ax: Axes | None, draws: xr.DataArray, title: str, positive: bool
) -> Axes:
    ax = labelled(ax, title, fit.transitions.name)
    bands(ax, draws["x"], draws)
    if positive:
        ax.set_ylim(0, 1.1 * ax.get_ylim()[1])
    return ax


def drift(fit: DiffusionFit, ax: Axes | None = None) -> Axes:
    ax = _curve(fit, ax, fit.drift(_states(fit)), f"Drift, per {fit.transitions.clock.unit}", False)
    ax.axhline(0, color=DATA, linewidth=0.6)
    ax.legend(frameon=False)
    return ax


def potential(fit: DiffusionFit, ax: Axes | None = None) -> Axes:
    return _curve(fit, ax, fit.potential(_states(fit)), "Potential", False)


def sigma(fit: DiffusionFit, ax: Axes | None = None) -> Axes:
    title = f"Sigma, per √({fit.transitions.clock.unit})"
    return _curve(fit, ax, fit.sigma(_states(fit)), title, True)


def jump_rate(fit: DiffusionFit, ax: Axes | None = None) -> Axes:
    above = f" above {fit.edge:.3g}" if fit.edge else ""
    title = f"Jumps{above}, per {fit.transitions.clock.unit}"
    return _curve(fit, ax, fit.jump_rate(_states(fit)), title, True)


def stationary_density(fit: Fit, ax: Axes | None = None) -> Axes:
    """Over a histogram of the observations, in their own units."""
    if labels := (data := fit.transitions).labels:
        ax, draws = labelled(ax, "Stationary law", data.names[0]), fit.stationary_density(labels)
        ax.bar(
            at := range(len(labels)),
            np.bincount(data.y.astype(int), None, len(labels)) / len(data),
            color="0.8",
            label="observed",
        )
        ax.vlines(
            at, *draws.quantile([0.05, 0.95], ("chain", "draw")), color=CURVE, lw=3, label="90%"
        )
        ax.set_xticks(at, map(str, labels), parse_math=False)
        ax.legend(frameon=False)
        return ax
    x, seen = (data.transform.inverse(states[:, None])[:, 0] for states in (_states(fit), data.y))
    ax = labelled(ax, "Stationary density", data.names[0])
    ax.hist(seen, bins=60, density=True, color="0.8", label="observed")
    bands(ax, x, fit.stationary_density(x))
    ax.legend(frameon=False)
    return ax


def levy_density(fit: DiffusionFit, ax: Axes | None = None) -> Axes:
    """Averaged over the observed states."""
    data, _ = fit.transitions, _states(fit)
    moves = np.abs(data.y - data.x)
    reach, fine = max(1.15 * moves.max(), 2 * fit.edge), fit.edge or moves.mean()
    density = fit.levy_density(fine * np.sinh(np.arcsinh(reach / fine) * np.linspace(-1, 1, 128)))
    ax = labelled(ax, f"Lévy density, per {data.clock.unit} and size", "jump size")
    bands(ax, density["z"], density)
    if fit.edge:
        hole = ax.axvspan(-fit.edge, fit.edge, color="0.85", zorder=0, label="counted as diffusion")
        ax.legend(handles=[hole], frameon=False)
    if (top := float(density.quantile(0.95, ("chain", "draw")).max())) > 0:
        floor = min(0.1 / (data.step.sum() * reach), top / 100)  # a tenth of a jump in all
        ax.set(yscale="log", ylim=(floor, 2 * top))
    return ax
