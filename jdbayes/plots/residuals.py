"""One-step predictive residuals, which are independent and standard normal if the model holds."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from jdbayes.criticism.problems import autocorrelations
from jdbayes.numerics import Floats
from jdbayes.plots.style import CURVE, JUMP, labelled
from jdbayes.results.fit import Fit


def _scores(fit: Fit, coordinate: Any) -> Floats:
    scores = fit.check().residuals.to_numpy()
    return scores.reshape(len(scores), -1)[:, fit.transitions.position_of(coordinate)]


def residual_quantiles(fit: Fit, ax: Axes | None = None, coordinate: Any = 0) -> Axes:
    """Which quantile of its prediction each observation fell at, with the 95% range of chance."""
    quantiles, bins = stats.norm.cdf(_scores(fit, coordinate)), 25
    ax = labelled(ax, "Calibration", "quantile of the one-step prediction", "observations")
    ax.hist(quantiles, bins, range=(0, 1), color=CURVE, alpha=0.6)
    ax.axhspan(*stats.binom.interval(0.95, len(quantiles), 1 / bins), color="0.5", alpha=0.3, lw=0)
    ax.margins(x=0)
    return ax


def residual_correlations(
    fit: Fit, ax: Axes | None = None, coordinate: Any = 0, lags: int = 50
) -> Axes:
    """Of the residuals and of their sizes, with the 95% range of chance."""
    scores = _scores(fit, coordinate)
    path, lags = fit.check().residuals.coords.get("path", 0 * scores), min(lags, len(scores) // 2)
    ax = labelled(ax, "Dependence", "lag, in steps", "correlation")
    for values, colour, label in ((scores, CURVE, "residuals"), (abs(scores), JUMP, "their sizes")):
        found = autocorrelations(values, np.asarray(path), lags)
        ax.plot(1 + np.arange(lags), found, ".-", color=colour, linewidth=0.8, label=label)
    ax.axhspan(*stats.norm.interval(0.95, 0, len(scores) ** -0.5), color="0.5", alpha=0.3, lw=0)
    ax.legend(frameon=False)
    return ax
