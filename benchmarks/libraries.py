"""How does jdbayes compare with other libraries? Needs the `peers` dependency group.

Each library is judged on what it estimates:

  parts    the drift, sigma, and the rate of jumps above the size from `baseline.monitored`
  totals   drift + rate E[z], and the root of sigma^2 + rate E[z^2]
  moments  drift + rate E[z], sigma, and the rate of all jumps

The drift's error is an RMS over 48 quantiles of the states, relative to the estimand's RMS. Those
of sigma and the rate are mean absolute relative errors. Each is a mean over seeds.

Peers are tuned against the truth: for each data set and each column, their best setting counts.
jdbayes and the baseline run once, on their defaults. Seconds are those of the one setting with
the best drift (or sigma, where there is no drift), with whatever it compiled, and not the search.
"""

import argparse
import contextlib
import importlib
import io
import sys
import time

import numpy as np
import pandas as pd

from benchmarks.baseline import monitored
from benchmarks.cases import CASES
from benchmarks.estimators import ESTIMATORS, Estimate, Task

COLUMNS = ("case", "n", "estimator", "told formula", *Estimate._fields, "seconds", "notes")


def simulate(case, n, seed):
    path = np.asarray(case.process().simulate(n, case.dt, seed, substeps=8))
    states = np.quantile(path[:-1], np.linspace(0.02, 0.98, 48))
    return Task(path, case.dt, states, monitored(path[:-1], path[1:])[1], case.drift, seed)


def truths(case, task):
    drift, sigma, rate = (case.at(name, task.states) for name in Estimate._fields)
    weight, mean, sd = np.array(case.kernels).T
    trend = drift + rate * (weight @ mean)
    return {
        "parts": Estimate(drift, sigma, rate * case.share_above(task.large)),
        "totals": Estimate(trend, np.sqrt(sigma**2 + rate * (weight @ (mean**2 + sd**2)))),
        "moments": Estimate(trend, sigma, rate),
    }


def errors(found, truth):
    row = {}
    for name, value, true in zip(Estimate._fields, found, truth, strict=True):
        if value is None or not np.any(true):
            continue
        if name == "drift":
            row[name] = np.linalg.norm(value - true) / np.linalg.norm(true)
        else:
            row[name] = np.abs(value / true - 1).mean()
    return row


def best(estimator, case, task, verbose):
    """The least of each error over the settings, with the time and name of the leading one."""
    tried, failures, true = [], [], truths(case, task)
    for setting in estimator.settings:
        label, began = " ".join(f"{k}={v}" for k, v in setting.items()), time.perf_counter()
        try:
            # Some peers print their progress, and overflow on the way to an optimum.
            with contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
                found = estimator.fit(task, **setting)
        except Exception as error:
            failures.append(error)
            continue
        seconds = time.perf_counter() - began
        tried += [
            errors(found, true[name]) | {"seconds": seconds, "setting": f"{name} {label}".strip()}
            for name in estimator.estimands
        ]
    if not tried:
        raise failures[0]
    table = pd.DataFrame(tried)
    if verbose:
        print(table.to_string(), *map(repr, failures), sep="\n", file=sys.stderr)
    scores = table.filter(Estimate._fields)
    leader = table.loc[scores.iloc[:, 0].idxmin()]
    return {**scores.min(), **leader[["seconds", "setting"]], "failures": len(failures)}


def cells(estimator, case, tasks, verbose):
    blank = [""] * 4
    if len(tasks[0].path) - 1 > estimator.largest:
        return [*blank, f"not run: too slow beyond n = {estimator.largest:,}"]
    try:
        importlib.import_module(estimator.module)
        rows = pd.DataFrame([best(estimator, case, task, verbose) for task in tasks])
    except Exception as error:
        return [*blank, f"failed: {type(error).__name__}: {' '.join(str(error).split())[:200]}"]

    def figure(values):
        spread = f" ± {values.sem():.3f}" if len(values) > 1 else ""
        return f"{values.mean(skipna=False):.3f}{spread}"

    notes = rows.setting.mode()[0]
    if rows.failures.any():
        notes += f"; {rows.failures.sum()} of {len(rows) * len(estimator.settings)} fits failed"
    figures = [figure(rows[name]) if name in rows else "" for name in Estimate._fields]
    return [*figures, f"{rows.seconds.median():.3g}", notes]


def show(*row):
    print("|", " | ".join(row), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 5000, 100_000])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["double_well", "spikes"])
    parser.add_argument("--seeds", type=int, default=3, help="how many data sets to a row")
    parser.add_argument("--verbose", action="store_true", help="show every setting's errors")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    show(*COLUMNS)
    show(*["---"] * len(COLUMNS))
    for name in options.cases:
        for n in options.sizes:
            tasks = [simulate(CASES[name], n, 1000 + seed) for seed in range(options.seeds)]
            for key in options.estimators:
                estimator = ESTIMATORS[key]
                row = cells(estimator, CASES[name], tasks, options.verbose)
                show(name, f"{n:,}", key, "yes" if estimator.told else "no", *row)


if __name__ == "__main__":
    main()
