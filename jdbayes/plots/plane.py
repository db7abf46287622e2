"""Figures of a fit with several coordinates, in the plane of two of them."""

from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from scipy.spatial import KDTree

from jdbayes.batching import over_draws
from jdbayes.inference.run import Run
from jdbayes.numerics import Floats, thinned
from jdbayes.plots.style import CURVE, JUMP, labelled
from jdbayes.results import curves
from jdbayes.results.diffusion_fit import DiffusionFit

DRAWS, FAN = 200, 12


def _mesh(low: Floats, high: Floats, count: int) -> Floats:
    return np.stack(np.meshgrid(*np.linspace(low, high, count).T), axis=-1)


@jax.enable_x64(True)
def _on_mesh(function: Any, run: Run, mesh: Floats, *rest: Any) -> Floats:
    points = mesh.reshape(-1, mesh.shape[-1])
    values = over_draws(function, run.space, thinned(run.theta, DRAWS), points, *rest)
    return values.reshape(len(values), *mesh.shape[:2], *values.shape[2:])


def drift_field(fit: DiffusionFit, ax: Axes | None = None, coordinates: Any = (0, 1)) -> Axes:
    """Arrows for the mean and some draws, over a shade for the doubt."""
    run, plane = fit._run, positions(fit, coordinates)
    others = ", others at their medians" if run.transitions.dimension > 2 else ""
    names = (run.transitions.state_names[i] for i in plane)
    axes = labelled(ax, f"Drift: mean and draws{others}", *names)
    seen, count = run.transitions.x[:, plane], 17
    low, high = np.quantile(seen, [0.001, 0.999], axis=0)
    mesh, cell = _mesh(low, high, count), (high - low) / (count - 1)
    states = np.tile(run.points.states[0], (count, count, 1))
    states[..., plane] = mesh
    drift = _on_mesh(curves.drift, run, states)[..., plane]
    near = KDTree(seen / cell).query(mesh / cell)[0] < 0.8
    mean, doubt = drift.mean(0), np.linalg.norm(drift.std(0) / cell, axis=-1)
    speed = np.linalg.norm(mean / cell, axis=-1)
    relative = np.where(near, 100 * doubt / np.sqrt(np.mean(speed[near] ** 2)), np.nan)
    shade = axes.pcolormesh(*np.moveaxis(mesh, -1, 0), relative, cmap="Oranges", vmin=0, alpha=0.6)
    axes.figure.colorbar(shade, ax=axes, label="posterior sd, % of the typical drift")
    style: dict[str, Any] = {"angles": "xy", "scale_units": "xy"}
    style["scale"] = np.quantile(speed[near], 0.9) / 1.1
    for draw in drift[:: max(len(drift) // FAN, 1)]:
        axes.quiver(*mesh[near].T, *draw[near].T, color=CURVE, alpha=0.25, width=0.002, **style)
    axes.quiver(*mesh[near].T, *mean[near].T, width=0.004, **style)
    return axes


def jump_contours(fit: DiffusionFit, ax: Axes | None = None, coordinates: Any = (0, 1)) -> Axes:
    """The Levy density at the median state, with the other coordinates integrated out."""
    run, plane = fit._run, positions(fit, coordinates)
    data, frame = run.transitions, run.space.frame
    names = (f"jump in {data.state_names[i]}" for i in plane)
    axes = labelled(ax, "Lévy density at the median state", *names)
    moves = (data.y - data.x)[:, plane]
    reach = np.maximum(1.15 * np.abs(moves).max(0), 2 * frame.edge[plane])
    mesh = _mesh(-reach, reach, 96)
    density = _on_mesh(curves.plane_levy_density, run, mesh, run.points.states[0], np.array(plane))
    low, mean, high = np.quantile(density, 0.05, 0), density.mean(0), np.quantile(density, 0.95, 0)
    grid = np.moveaxis(mesh, -1, 0)
    if mean.max() > 0:
        levels = mean.max() * np.geomspace(1e-3, 1, 10)
        shade = axes.contourf(*grid, mean.clip(1e-300), levels, norm=LogNorm(), cmap="Blues")
        label = f"per {data.clock.unit} and area"
        axes.figure.colorbar(shade, ax=axes, label=label, format="%.2g")
        for bound in (low, high):
            axes.contour(*grid, bound, levels[6:7], colors="k", linewidths=0.6, linestyles="--")
        axes.plot([], [], "k--", linewidth=0.6, label="90% band of one contour")
    jumped = moves[fit.jump_probability().to_numpy() > 0.9]
    axes.scatter(
        jumped[:, 0], jumped[:, 1], s=3, c=JUMP, linewidths=0, label="moves that held a jump"
    )
    angle = np.linspace(0, 2 * np.pi, 100)
    root = np.linalg.cholesky(frame.hole[plane] @ frame.hole[plane].T)
    axes.plot(*root @ [np.cos(angle), np.sin(angle)], color="0.4", label="edge of the hole")
    axes.legend(fontsize="small", framealpha=0.6)
    return axes


def positions(fit: DiffusionFit, coordinates: Any) -> list[int]:
    names = fit.transitions.names
    known = {key: i for i, name in enumerate(names) for key in (i, name)}
    plane = [known[key] for key in coordinates if key in known]
    if len(coordinates) != 2 or len(set(plane)) != 2:
        raise ValueError(f"coordinates must be two of {list(names)}, not {coordinates!r}.")
    return plane
