"""Any container of one or more paths, as DataFrames of floats that are indexed by time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jdbayes.limits import MOST_DIMENSIONS, MOST_ROWS, check_size


def in_order(table: pd.DataFrame, names: tuple[str, ...], where: str) -> pd.DataFrame:
    """The columns with these names, whatever order they came in."""
    table = table.rename(columns=str)
    if sorted(table.columns) != sorted(names):
        raise ValueError(f"{where} has the columns {list(table.columns)}, not {list(names)}.")
    return table[list(names)]


def is_labelled(table: pd.DataFrame) -> bool:
    return list(table.columns) != list(range(table.shape[1]))


def _as_numbers(column: pd.Series, where: str) -> pd.Series:
    column = column.mask(column.isna()).infer_objects()
    kind = pd.api.types.infer_dtype(column)
    if kind not in ("floating", "integer", "mixed-integer-float", "decimal", "empty"):
        raise TypeError(
            f"{where} is not numeric: it holds {kind} values. Pass real numbers, with any dates as "
            "the index; pd.to_numeric(data, errors='coerce') turns text into numbers or NaN."
        )
    column = column.astype(float)
    infinite = np.isinf(column.to_numpy())
    if infinite.any():
        raise ValueError(
            f"{where} is infinite at {column.index[infinite][0]} (the log of zero, perhaps). "
            "Replace infinite values by NaN to leave them out."
        )
    return column


def with_labels(path: Any) -> Any:
    """A pandas object if the container has names or times, and otherwise an array."""
    if isinstance(path, xr.Dataset):
        return with_labels(path.to_dataarray().T)
    if isinstance(path, xr.DataArray) and path.ndim in (1, 2):
        return path.transpose("time", ..., missing_dims="ignore").to_pandas()
    if isinstance(path, pd.Series | pd.DataFrame) or np.ma.isMaskedArray(path):
        return path
    if isinstance(path, Mapping):
        return pd.DataFrame(dict(path))
    if hasattr(path, "get_columns"):  # polars, whose own conversion needs pyarrow
        return pd.DataFrame({column.name: column.to_numpy() for column in path.get_columns()})
    return np.asarray(path)


def _as_table(path: Any, where: str) -> pd.DataFrame:
    path = with_labels(path)
    if path.ndim not in (1, 2) or max(path.shape[1:], default=1) > MOST_DIMENSIONS:
        raise ValueError(
            f"{where} has shape {path.shape}, but a series has shape (n,), or (n, d) with d at "
            f"most {MOST_DIMENSIONS}. Transpose it if its rows are coordinates, or pass "
            "list(data) if they are separate paths of one process."
        )
    check_size(f"The rows of {where}", len(path), MOST_ROWS, "Keep every k-th row.")
    table = pd.DataFrame(path)
    if table.empty:
        raise ValueError(f"{where} is empty. Pass a series of observations.")
    if table.columns.map(str).has_duplicates:
        raise ValueError(f"{where} has two columns with the same name. Rename one.")
    dates = table.select_dtypes(["datetime", "datetimetz"]).columns
    if len(dates) == 1 < table.shape[1]:
        table = table.set_index(dates[0])
    if table.shape[1] == 1:
        return _as_numbers(table.iloc[:, 0], where).to_frame()
    return table.apply(lambda column: _as_numbers(column, f"Column {column.name!r} of {where}"))


def is_path(item: Any) -> bool:
    return hasattr(item, "__len__") and not isinstance(item, str) and getattr(item, "ndim", 1) > 0


def _as_tables(data: Any) -> list[pd.DataFrame]:
    several = isinstance(data, list | tuple) and len(data) > 0 and is_path(data[0])
    if several and all(isinstance(row, list | tuple) for row in data) and np.ndim(data[0]) == 1:
        lengths = {len(row) for row in data}  # plain nested lists may be the rows of one series
        several = len(lengths) > 1 or not len(data[0]) <= MOST_DIMENSIONS < len(data)
    if not several:
        return [_as_table(data, "data")]
    rows = sum(len(path) for path in data if is_path(path))
    check_size("The rows of data", rows, MOST_ROWS, "Keep every k-th row.")
    tables = [_as_table(path, f"data[{i}]") for i, path in enumerate(data)]
    if len(widths := {table.shape[1] for table in tables}) > 1:
        raise ValueError(f"The paths have different numbers of coordinates: {sorted(widths)}.")
    names = next((tuple(map(str, t.columns)) for t in tables if is_labelled(t)), None)
    if names is None or len(names) == 1:
        return tables
    return [
        in_order(table, names, f"data[{i}]")
        if is_labelled(table)
        else table.set_axis(names, axis=1)
        for i, table in enumerate(tables)
    ]


def as_tables(data: Any, times: Any) -> list[pd.DataFrame]:
    """One table for each path, all with the same columns."""
    tables = _as_tables(data)
    if times is None:
        return tables
    if not is_path(times):
        raise TypeError(f"times must be an array, not {times!r}. For one even step, pass dt=.")
    each = times if is_path(next(iter(times), 0)) else [times] * len(tables)
    if [len(t) for t in each] != [len(table) for table in tables]:
        raise ValueError("times must hold one time for each observation of each path.")
    indexes = (pd.Index(t if isinstance(t, pd.Index | pd.Series) else np.asarray(t)) for t in each)
    return [table.set_axis(index) for table, index in zip(tables, indexes, strict=True)]
