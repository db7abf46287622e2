"""The one figure of a whole fit."""

from contextlib import suppress
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from jdbayes.plots import curves, plane, series, transitions
from jdbayes.results.diffusion_fit import DiffusionFit
from jdbayes.results.fit import Fit


def _scalar(fit: DiffusionFit) -> Figure:
    panels = ["drift", "sigma", "jump_rate", "levy_density"]
    if not fit.process().has_jumps:
        panels[2:] = "potential", "stationary_density"
    mosaic: list = [["series", "series"], panels[:2], panels[2:]]
    figure, axes = plt.subplot_mosaic(mosaic, figsize=(11, 10), layout="constrained")
    series.jumps(fit, axes["series"])
    for name in panels:
        getattr(curves, name)(fit, axes[name])
    return figure


def _plane(fit: DiffusionFit, coordinates: Any) -> Figure:
    first, second = plane.positions(fit, coordinates)
    mosaic: list = [["first", "first"], ["second", "second"], ["drift", "levy"]]
    figure, axes = plt.subplot_mosaic(
        mosaic, figsize=(13, 10), height_ratios=[1, 1, 2.6], layout="constrained"
    )
    series.jumps(fit, axes["first"], first).set_xlabel("")
    series.jumps(fit, axes["second"], second).set_title("")
    axes["second"].legend().remove()
    plane.drift_field(fit, axes["drift"], coordinates)
    plane.jump_contours(fit, axes["levy"], coordinates)
    return figure


def overview(fit: DiffusionFit, coordinates: Any) -> Figure:
    return _scalar(fit) if fit.transitions.dimension == 1 else _plane(fit, coordinates)


def markov_overview(fit: Fit) -> Figure:
    data = fit.transitions
    mosaic: list = [["series", "series"], ["density", "last"], ["low", "high"]][
        : 3 - bool(data.labels)
    ]
    figure, axes = plt.subplot_mosaic(mosaic, figsize=(11, 3.4 * len(mosaic)), layout="constrained")
    series.observed(axes["series"], data, 0, "Series")
    transitions.transition_density(fit, axes["density"])
    if not data.labels:
        transitions.next_value(fit, axes["low"], 0.15)
        transitions.next_value(fit, axes["high"], 0.85)
    last = transitions.lag_effects if len(data.last_state) > 1 else curves.stationary_density
    with suppress(ValueError):  # an autoregression may have no stationary law
        last(fit, axes["last"])
    return figure
