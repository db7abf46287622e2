"""Where a fitted process goes from here, asked and answered in the user's units."""

from typing import Any

import jax
import numpy as np
import xarray as xr

from jdbayes.arguments import check_count
from jdbayes.batching import over_draws
from jdbayes.inference.run import Run
from jdbayes.numerics import Floats
from jdbayes.observations.clock import times_after
from jdbayes.outlook import landscape
from jdbayes.outlook.scalar import Scalar
from jdbayes.outlook.vector import Vector
from jdbayes.results.predictive import simulate
from jdbayes.results.queries import Query, as_given, by_draw, some_draws

MOST_STEPS = 1_000_000
SIMULATED_DRAWS = 100


def _start(run: Run, start: Any) -> Floats:
    data = run.transitions
    if start is None and np.isnan(data.last_state).any():
        raise ValueError("The series ends too soon after a gap to give all the lags. Pass start=.")
    if start is None:
        return data.last_state
    if len(points := Query.of("start", start, data, lagged=True).points) > 1:
        raise ValueError("start must be one state.")
    return data.transform.forward(points, "start")[0]


def _scalar(run: Run) -> Scalar:
    frame, source = run.space.frame, run.space.unrounded
    return Scalar(source, run.theta, frame.anchor, frame.width, frame.spread)


def _vector(run: Run) -> tuple[Vector, np.ndarray]:
    """Simulation is dear, so it takes some draws of each chain: these are returned too."""
    data, draws = run.transitions, some_draws(run.theta, SIMULATED_DRAWS)
    memory = data.step.sum() / data.crossings().min()
    return Vector(run.space.unrounded, run.theta[:, draws], data.x, memory), draws


def forecast(run: Run, steps: int, start: Any, seed: int) -> xr.DataArray:
    data, count = run.transitions, check_count("steps", steps, 1, MOST_STEPS)
    starts = np.broadcast_to(first := _start(run, start), (count, len(first)))
    spans, seed = np.full(count, data.dt), check_count("seed", seed, 0)
    states = simulate(run.space, run.theta, starts, np.ones(count, bool), spans, seed)
    # The inverse of a transform can overflow where the state itself does not.
    values = np.clip(data.transform.inverse(states), *np.finfo(float).max * np.array([-1, 1]))
    numbers = Query("step", 1 + np.arange(count)[:, None], False)
    paths = by_draw("forecast", as_given(values, data), numbers, coordinate=data.names)
    past = data.end_times[data.path == data.path[-1]]
    if data.left_out and not past[-1:].equals(data.left_out.last_time):
        past = past.append(data.left_out.last_time)
    if start is not None or (times := times_after(past, data.clock, count)) is None:
        return paths
    return paths.assign_coords(time=("step", times))


@jax.enable_x64(True)
def first_passage(run: Run, level: Any, horizon: Any, start: Any, coordinate: Any) -> xr.DataArray:
    data, first = run.transitions, _start(run, start)
    levels, horizons = Query.of("level", level), Query.of("horizon", horizon)
    if (times := horizons.points[:, 0]).min() <= 0:
        raise ValueError(f"horizon must be a positive time, counted by the {data.clock.unit}.")
    axis = 0 if data.dimension == 1 else data.position_of(coordinate)
    walls = data.transform.of_coordinate(axis).forward(levels.points, "level")[:, 0]
    if data.dimension == 1:
        chances = [_scalar(run).passage(wall, times, first[0]) for wall in walls]
        return by_draw("first_passage", np.stack(chances, 2), levels, horizons)
    (walkers, draws), chances = _vector(run), []
    for wall in walls:
        box = np.outer([-np.inf, np.inf], np.ones(data.dimension))
        box[int(wall > first[axis]), axis] = wall
        chances.append(walkers.passage(box, times, first))
    return by_draw("first_passage", np.stack(chances, 2), levels, horizons).assign_coords(
        draw=draws
    )


@jax.enable_x64(True)
def mean_exit_time(run: Run, low: Any, high: Any, start: Any) -> xr.DataArray:
    data, first = run.transitions, _start(run, start)
    walls = np.array([np.broadcast_to(np.asarray(w, float), data.dimension) for w in (low, high)])
    box = np.where(np.isinf(walls), walls, data.transform.forward(walls, "low or high"))
    if not ((box[0] < first) & (first < box[1])).all() or np.isinf(box).all():
        raise ValueError(
            f"Give low, high or both, such that the start, {data.transform.inverse(first)}, is "
            "strictly between them."
        )
    if data.dimension == 1:
        return by_draw("mean_exit_time", _scalar(run).exit_time(box[0, 0], box[1, 0], first[0]))
    walkers, draws = _vector(run)
    return by_draw("mean_exit_time", walkers.exit_time(box, first)).assign_coords(draw=draws)


@jax.enable_x64(True)
def stationary_density(run: Run, x: Any) -> xr.DataArray:
    data = run.transitions
    points = Query.of("x", x, data)
    states = data.transform.forward(points.points, "x")
    stretch = np.exp(data.transform.log_jacobian(states))
    if data.dimension == 1:
        values = _scalar(run).stationary_density(states[:, 0])
        return by_draw("stationary_density", stretch * values, points)
    walkers, draws = _vector(run)
    values = walkers.stationary_density(states)
    return by_draw("stationary_density", stretch * values, points).assign_coords(draw=draws)


@jax.enable_x64(True)
def potential(run: Run, x: Any) -> xr.DataArray:
    if run.transitions.dimension > 1:
        raise ValueError("A drift in several dimensions may rotate, so it has no potential.")
    points, source = Query.of("x", x), run.space.unrounded
    origin = float(np.median(run.transitions.x))
    values = over_draws(landscape.potential, source, run.theta, points.padded, origin)
    return by_draw("potential", values, points)


@jax.enable_x64(True)
def stable_states(run: Run) -> xr.Dataset:
    data, cells, source = run.transitions, run.points.cells, run.space.unrounded
    seen = np.vstack(data.vectors)
    box, spread = np.array([seen.min(0), seen.max(0)]), np.atleast_1d(run.space.frame.spread)
    states = landscape.stable_states(source, run.theta, cells[:: len(cells) // 64], box, spread)
    numbers = Query("state", np.arange(states.shape[2])[:, None], False)
    location = by_draw("location", data.transform.inverse(states), numbers, coordinate=data.names)
    count = ("chain", "draw"), np.isfinite(states[..., 0]).sum(2)
    return xr.Dataset({"count": count, "location": location})
