"""A run in ArviZ's layout, which is a plain xarray tree."""

from typing import Any

import numpy as np
import xarray as xr

from jdbayes.inference.sampling import Run
from jdbayes.results.queries import draw_coords

_SCALAR_DIMS = {"drift": ["x"], "sigma": ["x"], "jump_rate": ["x"], "mean_jump_rate": ["above"]}
_VECTOR_DIMS = {
    "drift": ["point", "coordinate"],
    "sigma": ["entry"],
    "noise_size": ["point"],
    "jump_rate": ["point"],
    "mean_jump_rate": ["edges"],
}


def _labels(run: Run) -> dict[str, Any]:
    names, sizes = run.transitions.names, [float(f"{size:.4g}") for size in run.points.sizes]
    if len(names) == 1:
        return {"x": run.points.states[:, 0], "above": sizes}
    return {
        "coordinate": list(names),
        "point": ["median", *(f"{end} {name}" for name in names for end in ("low", "high"))],
        "entry": [f"{names[i]}:{names[j]}" for i, j in np.transpose(np.tril_indices(len(names)))],
        "edges": sizes,
    }


def posterior(run: Run) -> xr.Dataset:
    dims = _SCALAR_DIMS if run.transitions.dimension == 1 else _VECTOR_DIMS
    variables = {
        name: (("chain", "draw", *dims.get(name, ["coordinate"][: values.ndim - 2])), values)
        for name, values in run.report.items()
    }
    data = xr.Dataset(variables, draw_coords(run.theta))
    return data.assign_coords({k: labels for k, labels in _labels(run).items() if k in data.dims})


def to_datatree(run: Run) -> xr.DataTree:
    data, raw = run.transitions, {}
    for name, at in run.space.whitening.slices().items():
        shape = run.space.whitening.loc[name].shape
        axes = "chain", "draw", *(f"{name}_{axis}" for axis in range(len(shape)))
        raw[name] = axes, run.theta[..., at].reshape(run.theta.shape[:2] + shape)
    stats = {name: (("chain", "draw"), values) for name, values in run.stats.items()}
    times, dims, constants = {"time": data.end_times.rename("time")}, ["time"], {}
    if data.dimension > 1:
        labels, dims = _labels(run), ["time", "coordinate"]
        times["coordinate"] = labels["coordinate"]
        constants["state"] = xr.DataArray(
            run.points.states, {k: labels[k] for k in _VECTOR_DIMS["drift"]}
        )
    groups = {
        "posterior": posterior(run),
        "unconstrained_posterior": xr.Dataset(raw, draw_coords(run.theta)),
        "sample_stats": xr.Dataset(stats, draw_coords(run.theta)),
        "observed_data": xr.Dataset({"end": (dims, data.y)}, times),
        "constant_data": xr.Dataset({"start": (dims, data.x), **constants}, times),
    }
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {"dt": data.dt, "time_unit": data.clock.unit, "likelihood": run.likelihood}
    return tree
