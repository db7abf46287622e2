"""Figures of a fit. Each draws on the Matplotlib axes `ax`, or on new ones, and returns them."""

from jdbayes.plots.curves import (
    drift,
    jump_rate,
    levy_density,
    potential,
    sigma,
    stationary_density,
)
from jdbayes.plots.plane import drift_field, jump_contours
from jdbayes.plots.residuals import residual_correlations, residual_quantiles
from jdbayes.plots.series import forecast, jumps
from jdbayes.plots.transitions import lag_effects, next_value, transition_density

__all__ = [
    "drift",
    "drift_field",
    "forecast",
    "jump_contours",
    "jump_rate",
    "jumps",
    "lag_effects",
    "levy_density",
    "next_value",
    "potential",
    "residual_correlations",
    "residual_quantiles",
    "sigma",
    "stationary_density",
    "transition_density",
]
