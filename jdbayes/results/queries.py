"""The points that users ask about, and the labels that answers come back with."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jdbayes.arguments import check_points
from jdbayes.numerics import Floats, pad_to, round_up
from jdbayes.observations import Transitions, in_order
from jdbayes.observations.labels import codes_of


class Query(NamedTuple):
    """Points (point, d) along the dimension `dim`, which a `single` point does without."""

    dim: str
    points: np.ndarray
    single: bool

    @classmethod
    def of(
        cls, dim: str, points: Any, data: Transitions | None = None, lagged: bool = False
    ) -> "Query":
        """Points in the coordinates or labels of `data`, with any lags; or plain numbers."""
        d = data.dimension if data else 1
        if data and data.labels:
            points = codes_of(points, data.labels, dim)
        if data and d > 1 and data.labelled:
            if isinstance(points, pd.Series) and points.index.inferred_type == "string":
                points = in_order(points.to_frame().T, data.names, dim).iloc[0]
            if isinstance(points, pd.DataFrame) and points.columns.inferred_type == "string":
                points = in_order(points, data.names, dim)
        values, d = check_points(dim, points), len(data.last_state) if data and lagged else d
        single = values.shape == ((d,) if d > 1 else ())
        if not single and values.shape[1:] != (d,) and (d > 1 or values.ndim > 1):
            wanted = f"of shape ({d},) or (n, {d})" if d > 1 else "a number or a flat array"
            raise ValueError(f"{dim} must be {wanted}, not of shape {values.shape}.")
        return cls(dim, values.reshape(-1, d), single)

    @property
    def padded(self) -> Floats:
        return pad_to(self.points, round_up(len(self.points), 2))

    @property
    def coords(self) -> dict[str, Any]:
        if self.points.shape[1] > 1:
            return {}
        return {self.dim: self.points[0, 0] if self.single else self.points[:, 0]}


def as_given(values: Floats, data: Transitions) -> np.ndarray:
    """Values on the user's scale, or the labels that they stand for."""
    return pd.Index(data.labels).to_numpy()[values.astype(int)] if data.labels else values


def draw_coords(values: Floats) -> dict[str, np.ndarray]:
    return {"chain": np.arange(values.shape[0]), "draw": np.arange(values.shape[1])}


def some_draws(theta: Floats, count: int) -> np.ndarray:
    """The numbers of evenly spread draws, about `count` over all chains."""
    each = min(-(-count // len(theta)), theta.shape[1])
    return np.linspace(0, theta.shape[1] - 1, each).astype(int)


def by_draw(
    name: str, values: np.ndarray, *queries: Query, **axes: tuple[str, ...]
) -> xr.DataArray:
    """Label values (chain, draw, *queries, *axes). Padding goes, and so do axes of length one."""
    index = [0 if query.single else slice(len(query.points)) for query in queries]
    index += [0 if len(names) == 1 else slice(None) for names in axes.values()]
    coords = {dim: list(names) for dim, names in axes.items() if len(names) > 1}
    dims = ["chain", "draw", *(query.dim for query in queries if not query.single), *coords]
    array = xr.DataArray(values[:, :, *index], draw_coords(values) | coords, dims, name)
    return array.assign_coords({k: v for query in queries for k, v in query.coords.items()})


def time_coords(transitions: Transitions) -> dict[str, Any]:
    coords = {"time": transitions.end_times.rename("time")}
    return coords | ({"path": ("time", transitions.path)} if transitions.path.any() else {})


def by_time(name: str, values: Floats, transitions: Transitions) -> xr.DataArray:
    """Label values (transition,) or (transition, coordinate)."""
    coords = time_coords(transitions)
    if values.size == len(transitions):
        return xr.DataArray(values.ravel(), coords, "time", name)
    coords["coordinate"] = list(transitions.names)
    return xr.DataArray(values, coords, ("time", "coordinate"), name)


def with_error(array: xr.DataArray, error: Floats | None) -> xr.DataArray:
    """Attach the Monte Carlo error of each point along the last dimension, if there is any."""
    if error is None:
        return array
    dims = [dim for dim in array.dims if dim not in ("chain", "draw")]
    return array.assign_coords(standard_error=(dims, error if dims else error[0]))
