"""One model, fitted to each of many series."""

import warnings
from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext
from inspect import signature
from typing import Any

import pandas as pd

from jdbayes.api import fit
from jdbayes.models import Model
from jdbayes.results.fit import Fit


def fit_many(
    series: Any, model: Model | None = None, *, executor: Executor | None = None, **options: Any
) -> dict[Any, Fit | Exception]:
    """What `jd.fit(data, model, **options)` gives or raises for each series, by its key.

    Args:
        series: A mapping, or a DataFrame with a series in each column, or a list, whose keys are
            its positions.
        executor: Any `concurrent.futures` executor. By default they are fitted here, in turn.
    """
    if not isinstance(series, Mapping | pd.DataFrame | list | tuple):
        raise TypeError(f"series must be a mapping, a DataFrame or a list, not {type(series)}.")
    items = list(enumerate(series) if isinstance(series, list | tuple) else series.items())
    if len({key for key, _ in items}) < len(items):
        raise ValueError("Two columns of series have the same name. Rename one.")
    signature(fit).bind(None, model, **options)  # a misspelt option fails once, and at once
    results: dict[Any, Fit | Exception] = {}
    with nullcontext(executor) if executor else ThreadPoolExecutor(1) as pool:
        options = {"progress": False} | options
        futures = {key: pool.submit(fit, data, model, **options) for key, data in items}
        try:
            for key, future in futures.items():
                try:
                    results[key] = future.result()
                except Exception as error:
                    results[key] = error
        finally:
            for future in futures.values():
                future.cancel()
    bad = [
        k for k, own in results.items() if not (isinstance(own, Fit) and own.diagnostics.converged)
    ]
    if bad:
        warnings.warn(f"These series failed or did not converge: {bad}.", stacklevel=2)
    return results
