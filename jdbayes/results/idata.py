"""A run in ArviZ's layout, which is a plain xarray tree."""

import numpy as np
import xarray as xr

from jdbayes.inference.sampling import Run

_EXTRA_DIMS = {"drift": ("x",), "sigma": ("x",), "jump_rate": ("x",), "mean_jump_rate": ("above",)}


def draw_coords(run: Run) -> dict[str, np.ndarray]:
    return {"chain": np.arange(run.theta.shape[0]), "draw": np.arange(run.theta.shape[1])}


def posterior(run: Run) -> xr.Dataset:
    variables = {
        name: (("chain", "draw", *_EXTRA_DIMS.get(name, ())), values)
        for name, values in run.report.items()
    }
    sizes = [float(f"{size:.4g}") for size in run.points.sizes]
    points = {"x": run.points.states, "above": sizes}
    data = xr.Dataset(variables, draw_coords(run))
    return data.assign_coords(
        {name: values for name, values in points.items() if name in data.dims}
    )


def to_datatree(run: Run) -> xr.DataTree:
    data, raw = run.transitions, {}
    for name, at in run.space.whitening.slices().items():
        shape = run.space.whitening.loc[name].shape
        dims = "chain", "draw", *(f"{name}_{axis}" for axis in range(len(shape)))
        raw[name] = dims, run.theta[..., at].reshape(run.theta.shape[:2] + shape)
    stats = {name: (("chain", "draw"), values) for name, values in run.stats.items()}
    times = {"time": data.end_times.rename("time")}
    groups = {
        "posterior": posterior(run),
        "unconstrained_posterior": xr.Dataset(raw, draw_coords(run)),
        "sample_stats": xr.Dataset(stats, draw_coords(run)),
        "observed_data": xr.Dataset({"end": ("time", data.y)}, times),
        "constant_data": xr.Dataset({"start": ("time", data.x)}, times),
    }
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {"dt": data.dt, "time_unit": data.clock.unit, "likelihood": run.likelihood}
    return tree
