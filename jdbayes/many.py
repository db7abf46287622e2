"""One model, fitted to each of many series."""

import warnings
from collections.abc import Mapping
from concurrent.futures import CancelledError, Executor, Future
from contextlib import suppress
from functools import partial
from inspect import signature
from typing import Any

import pandas as pd

from jdbayes.api import fit
from jdbayes.models import Model
from jdbayes.results.fit import Fit


def _if_finished(future: Future | None) -> Any:
    if future is None or future.cancel() or not future.done():
        return CancelledError("Ctrl-C came before this fit was made.")
    return future.exception() or future.result()


def fit_many(
    series: Any, model: Model | None = None, *, executor: Executor | None = None, **options: Any
) -> dict[Any, Fit | Exception]:
    """What `jd.fit(data, model, **options)` gives or raises for each series, by its key.

    Ctrl-C returns the fits that have been made.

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
    options.setdefault("progress", False)
    calls = {key: partial(fit, data, model, **options) for key, data in items}
    futures = {key: executor.submit(call) for key, call in calls.items()} if executor else {}
    results: dict[Any, Fit | Exception] = {}
    with suppress(KeyboardInterrupt):
        for key, call in calls.items():
            try:
                results[key] = made = futures[key].result() if executor else call()
            except Exception as error:
                results[key] = error
                continue
            if made.diagnostics.interrupted:
                break
    for key in calls.keys() - results.keys():
        results[key] = _if_finished(futures.get(key))
    results = {key: results[key] for key in calls}
    bad = [
        k for k, own in results.items() if not (isinstance(own, Fit) and own.diagnostics.converged)
    ]
    if bad:
        warnings.warn(f"These series failed or did not converge: {bad}.", stacklevel=2)
    return results
