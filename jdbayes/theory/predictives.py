"""Averages over many transition densities, such as the draws of a posterior or of a prior.

`weights` are those of the draws, and by default equal. To restrict an average to a set A of
densities, pass `where`, a mask of the draws that are in it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from jdbayes.arguments import check_count, check_points
from jdbayes.numerics import Floats
from jdbayes.results.fit import Fit
from jdbayes.results.predictive import prior_draws
from jdbayes.theory.tables import Density, log_values


def _log_mean(logs: Floats, axes: int, weights: ArrayLike | None, where: ArrayLike) -> Floats:
    """Over the axes of the draws, which come before the last `axes`. The rest count as zero."""
    draws = logs.shape[: logs.ndim - axes]
    shares = np.broadcast_to(1.0 if weights is None else weights, draws)
    shares = (shares * where / shares.sum()).reshape(-1, *axes * [1])
    return logsumexp(logs.reshape(-1, *logs.shape[len(draws) :]), 0, shares)


def _given(logs: Floats, axes: int, weights: ArrayLike | None, where: ArrayLike) -> Floats:
    return np.exp(
        _log_mean(logs, axes, weights, where) - _log_mean(np.zeros_like(logs), axes, weights, where)
    )


def predictive(
    f: Density,
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Floats:
    """The mean of f(y | x)."""
    return _given(log_values(f, x, y), np.broadcast(x, y).ndim, weights, where)


def two_step_predictive(
    f: Density,
    x: ArrayLike,
    y: ArrayLike,
    z: ArrayLike,
    weights: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Floats:
    """The mean of f(y | x) f(z | y), which is not the product of two one-step predictives."""
    x, y, z = np.broadcast_arrays(x, y, z)
    return _given(log_values(f, x, y) + log_values(f, y, z), x.ndim, weights, where)


def martingale(
    f: Density,
    f0: Density,
    path: ArrayLike,
    weights: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Floats:
    """log L_n for n = 0, 1, ...: the integral over A of a path's likelihood ratio to the truth f0.

    `f` holds draws of the prior. Without `where`, this is log I_n. Few draws fit a long path, so
    the estimate is reliable only for small n.
    """
    if check_points("path", values := np.asarray(path)).ndim != 1 or len(values) < 2:
        raise ValueError("path must be a flat array of two values or more.")
    ratios = log_values(f, values[:-1], values[1:]) - log_values(f0, values[:-1], values[1:])
    return _log_mean(np.cumulative_sum(ratios, axis=-1, include_initial=True), 1, weights, where)


def prior_logpdf(fit: Fit, draws: int = 1000, seed: int = 0) -> Callable[..., Any]:
    """As `fit.transition_logpdf`, for one chain of draws from the fit's prior."""
    theta = prior_draws(
        fit._run.space, (1, check_count("draws", draws)), check_count("seed", seed, 0)
    )
    return type(fit)(replace(fit._run, theta=theta)).transition_logpdf
