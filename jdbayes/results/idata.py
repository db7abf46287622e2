"""A run in ArviZ's layout, which is a plain xarray tree."""

import itertools
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import xarray as xr

from jdbayes.batching import over_draws
from jdbayes.inference.run import Run
from jdbayes.posterior.points import RANKS
from jdbayes.posterior.report import identified
from jdbayes.results.predictive import CPU_LANES, prior_draws, replicate
from jdbayes.results.queries import Query, by_draw, draw_coords, some_draws, time_coords

_SCALAR_DIMS = {"drift": ["x"], "sigma": ["x"], "jump_rate": ["x"], "mean_jump_rate": ["above"]}
_VECTOR_DIMS = {
    "drift": ["point", "coordinate"],
    "sigma": ["entry"],
    "noise_size": ["point"],
    "jump_rate": ["point"],
    "mean_jump_rate": ["edges"],
}


_DISCRETE_DIMS = {
    "mean": ["x"],
    "sd": ["x"],
    "log_density": ["x", "rank"],
    "transition": ["x", "y"],
}
_DISCRETE_DIMS |= {
    name: ["lag"]
    for name in ("theta", "lag_effect", "lag_matters", "mean_amplitude", "log_sd_amplitude")
}


def _labels(run: Run) -> dict[str, Any]:
    if (data := run.transitions).discrete:
        lags = len(data.last_state)
        states = list(itertools.product(data.labels, repeat=lags)) or run.points.states.tolist()
        x = [state[0] if lags == 1 else ", ".join(map(str, state)) for state in states]
        ranks = [f"{rank:.0%}" for rank in RANKS]
        return {"x": x, "y": list(data.labels), "rank": ranks, "lag": 1 + np.arange(lags)}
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
    dims, variables = _DISCRETE_DIMS if run.transitions.discrete else dims, {}
    for name, values in run.report.items():
        own = [f"{name}_{axis}" for axis in range(values.ndim - 2)]
        if name in dims and own:
            own = dims[name]
        elif values.shape[2:] == (run.transitions.dimension,) != (1,):
            own = ["coordinate"]
        variables[name] = ("chain", "draw", *own), values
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
    start, end = (data.transform.inverse(states).reshape(data.x.shape) for states in data.vectors)
    constants["step"] = xr.DataArray(data.step, dims="time")
    groups = {
        "posterior": posterior(run),
        "unconstrained_posterior": xr.Dataset(raw, draw_coords(run.theta)),
        "sample_stats": xr.Dataset(stats, draw_coords(run.theta)),
        "observed_data": xr.Dataset({"end": (dims, end)}, times),
        "constant_data": xr.Dataset({"start": (dims, start), **constants}, times),
    }
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {"dt": data.dt, "time_unit": data.clock.unit, "likelihood": run.likelihood}
    tree.attrs["method"] = run.diagnostics.approximation or "nuts"
    return tree


def predictive_groups(run: Run, count: int, seed: int) -> dict[str, xr.Dataset]:
    """Whole series like the data, at some posterior draws and at as many from the prior."""
    data, draws = run.transitions, some_draws(run.theta, count)
    theta = run.theta[:, draws]
    prior = prior_draws(run.space, theta.shape[:2], seed)
    with jax.enable_x64(True):
        report = over_draws(identified, run.space, prior, run.points)
    groups = {
        "prior": posterior(replace(run, theta=prior, report={k: report[k] for k in run.report}))
    }
    # Paths in step all wait for the stiffest, and draws of a prior differ widely.
    for name, rows, lanes in (
        ("posterior_predictive", theta, CPU_LANES),
        ("prior_predictive", prior, 1),
    ):
        ends = data.transform.inverse(replicate(run.space, rows, data, seed, lanes))
        times = Query("time", np.arange(len(data))[:, None], False)
        series = by_draw("end", ends, times, coordinate=data.names)
        groups[name] = series.assign_coords(time_coords(data)).to_dataset()
    groups["posterior_predictive"].coords["draw"] = draws
    return groups
