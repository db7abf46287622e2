"""Series of labels, which are numbered so that they can be read like any other."""

from typing import Any

import numpy as np
import pandas as pd

from jdbayes.numerics import Floats
from jdbayes.observations.tables import is_path, with_labels

type Labels = tuple[str | int | float, ...]


def _as_series(path: Any) -> pd.Series:
    # NumPy would turn the None or NaN in a list of strings into one more string.
    path = pd.Series(path, dtype=object) if isinstance(path, list | tuple) else with_labels(path)
    if path.ndim not in (1, 2) or max(path.shape[1:], default=1) > 2:
        raise ValueError(f"data has shape {path.shape}, but a chain is one column of labels.")
    table = pd.DataFrame(path)
    if table.shape[1] == 2 and len(
        dates := table.select_dtypes(["datetime", "datetimetz"]).columns
    ):
        table = table.set_index(dates[0])
    if table.shape[1] != 1:
        raise ValueError(
            f"data has the columns {list(table.columns)}. Pass the one with the labels."
        )
    # NumPy and astype(str) write a missing value among strings as one of these.
    return table.iloc[:, 0].mask(table.iloc[:, 0].isin(["nan", "<NA>"]))


def as_paths(data: Any) -> list[pd.Series]:
    several = isinstance(data, list | tuple) and len(data) > 0 and is_path(data[0])
    return [_as_series(path) for path in (data if several else [data])]


def as_labels(values: Any) -> Labels:
    """Plain numbers and strings, which a file can hold."""
    labels = tuple(value.item() if isinstance(value, np.generic) else value for value in values)
    if odd := [label for label in labels if not isinstance(label, str | int | float)]:
        raise TypeError(f"Labels must be strings or numbers, not {odd[0]!r}. Use data.astype(str).")
    return labels


def labels_in(paths: list[pd.Series]) -> Labels:
    """Sorted, or in the order of the categories if the data have them."""
    return as_labels(pd.Categorical(pd.concat(paths, ignore_index=True)).categories)


def codes_of(values: Any, labels: Labels, where: str) -> Floats:
    """The number of each label, or NaN where it is missing."""
    flat = pd.Series(np.asarray(values, object).ravel())
    codes = flat.map({label: code for code, label in enumerate(labels)}).astype(float)
    if len(unknown := flat[codes.isna() & flat.notna()]):
        raise ValueError(
            f"{where} holds {unknown.iloc[0]!r}, which is not among the states {list(labels)}. "
            "To allow for it, fit markov_chain(states=[...])."
        )
    return np.asarray(codes, float).reshape(np.shape(values))


def numbered(paths: list[pd.Series], labels: Labels) -> list[pd.Series]:
    return [pd.Series(codes_of(path, labels, "data"), path.index, name=path.name) for path in paths]
