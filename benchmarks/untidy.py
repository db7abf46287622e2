"""Known truths as they reach users: each gives paths, and the options of `jd.fit` for them."""

from dataclasses import replace

import numpy as np

FINER = 64


def even(case, n, seed):
    return case.simulate(n, seed), {"dt": case.dt}


def exponential_gaps(case, n, seed):
    """Poisson times, thinned from a much finer clock and nudged so that no two steps are equal."""
    rng, fine = np.random.default_rng(seed), replace(case, dt=case.dt / FINER)
    paths = fine.simulate(n * FINER, seed, length=100 * FINER, substeps=2)
    kept = [np.flatnonzero(rng.random(len(path)) < 1 / FINER) for path in paths]
    times = [fine.dt * (rows + 0.05 * rng.random(len(rows))) for rows in kept]
    return [path[rows] for path, rows in zip(paths, kept, strict=True)], {"times": times}


def missing(case, n, seed):
    rng, (paths, options) = np.random.default_rng(seed), even(case, n, seed)
    return [np.where(rng.random(len(path)) < 0.3, np.nan, path) for path in paths], options


def rounded(case, n, seed):
    """To half a diffusive step."""
    tick, (paths, options) = case.at("sigma", 0.0) * np.sqrt(case.dt) / 2, even(case, n, seed)
    return [tick * np.round(path / tick) for path in paths], options


UNTIDY = {
    "even": even,
    "exponential gaps": exponential_gaps,
    "missing": missing,
    "rounded": rounded,
}
