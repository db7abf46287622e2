"""Imputed paths, labelled with the user's times and names."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jdbayes.inference.paths import impute
from jdbayes.inference.run import Run
from jdbayes.likelihoods.survey import survey
from jdbayes.numerics import thinned
from jdbayes.results.queries import time_coords

# Enough sub-steps are taken that each expects at most this many jumps.
MOST_JUMPS = 0.1


class ImputedPaths(NamedTuple):
    """What may have happened between the observations.

    Attributes:
        states: By sample, transition (its end time), fraction of the transition, and coordinate.
        jumps: A row for each jump: its sample, its transition (counted from 0 among all that were
            fitted) and that one's end time, the fraction of it that had passed, and its size.
    """

    states: xr.DataArray
    jumps: pd.DataFrame


def imputed_paths(
    run: Run, samples: int, transitions: Any, substeps: int, seed: int
) -> ImputedPaths:
    if getattr(run.space.model, "known_jumps", None):
        raise ValueError("With known_jumps a path has endless jumps, so they cannot be listed.")
    chosen = np.unique(np.arange(len(run.transitions))[transitions])
    if not len(chosen):
        raise ValueError("transitions selects nothing. Pass positions, a slice of them, or a mask.")
    data = run.transitions.take(chosen)
    theta = np.random.default_rng(seed).permutation(thinned(run.theta, 10 * samples + 100))[
        :samples
    ]
    seen = survey(run.space, theta[0], *data.vectors, data.step)
    substeps = max(substeps, int(np.ceil(seen.expected_jumps.max() / MOST_JUMPS)))
    paths = list(impute(run.space, theta, seen, substeps, seed))

    coords = {"fraction": np.linspace(0, 1, substeps + 1), "coordinate": list(data.names)}
    values, dims = (
        data.transform.inverse(np.array([path.states for path in paths])),
        ("sample", "time", *coords),
    )
    states = xr.DataArray(values, time_coords(data) | coords, dims, "states")
    sizes = ["size"] if data.dimension == 1 else [f"size_{name}" for name in data.names]
    tables = [
        pd.DataFrame(
            {
                "sample": sample,
                "transition": chosen[path.interval],
                "time": data.end_times[path.interval],
                "fraction": path.fraction,
                **dict(zip(sizes, path.size.T, strict=True)),
            }
        )
        for sample, path in enumerate(paths)
    ]
    if data.dimension == 1:
        states = states.isel(coordinate=0, drop=True)
    return ImputedPaths(states, pd.concat(tables, ignore_index=True))
