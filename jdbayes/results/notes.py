"""What a fit assumed about its data, and how far it can be trusted, in words."""

from collections.abc import Iterator

import numpy as np

from jdbayes.inference.run import Run
from jdbayes.observations import Transitions
from jdbayes.posterior.plan import NEGLIGIBLE
from jdbayes.priors import AnyFrame
from jdbayes.priors.vector_frame import VectorFrame

# A random walk crosses its own range about 5 times, by this count, and seldom this often.
FEWEST_CROSSINGS = 20
_CLOCKS = {
    "rows": "evenly spaced rows",
    "numbers": "the times given",
    "trading days": "trading days, with no time for weekends and holidays",
    "weekdays": "weekdays, with no time for weekends",
}


def _counted(count: float, noun: str) -> str:
    return f"{count:.0f} {noun}{'s' * (count != 1)}"


def _clock(data: Transitions) -> str:
    clock, longer = data.clock, int((data.step > 1.001 * data.dt).sum())
    steps = f"dt = {data.dt:g} {clock.unit}"
    if np.abs(data.step / data.dt - np.round(data.step / data.dt)).max() > 1e-6:
        steps = f"uneven steps of {data.step.min():.3g} to {data.step.max():.3g}, median {steps}"
    elif longer:
        steps += f", with {_counted(longer, 'longer step')}"
    calendar = "rows, one step apart" if clock.unit == "step" else clock.calendar
    rates = "" if data.discrete else f" Drift and rates are per {clock.unit}."
    return f"Clock: {_CLOCKS.get(calendar, calendar)}; {steps}.{rates}"


def _data(data: Transitions) -> Iterator[str]:
    yield f"{data.name}: {len(data)} transitions."
    yield _clock(data)
    if any(data.transform.kinds):
        parts = "The rows below" if data.discrete else "Drift, sigma and jumps"
        yield f"{parts} are those of {data.name}."
    if data.left_out and data.left_out.skipped:
        yield f"Those that span a gap or lack a lag are left out: {data.left_out.skipped}."
    if lacking := [
        f"{n} lack {name}" for n, name in zip(data.lacking, data.names, strict=True) if n
    ]:
        yield f"Incomplete rows count as missing: {', '.join(lacking)}."
    if gaps := len(data) - len(data.informative) - data.stale.sum():
        yield f"Rare, long gaps start a new path: {gaps}."
    if data.stale.any():
        yield f"Stale values count as missing: {data.stale.sum()} that repeat the one before."


def _rounding(data: Transitions) -> Iterator[str]:
    for name, recording in zip(data.state_names, data.recordings, strict=True):
        low, high = (f"{tick:.2g}" for tick in np.quantile(recording.tick, [0.05, 0.95]))
        if recording.tick.any():
            ticks = low if low == high else f"{low} to {high}"
            yield f"Rounding: {name} has a tick of {ticks}, which is allowed for."


def _hole(frame: AnyFrame) -> str:
    if isinstance(frame, VectorFrame):
        return f"within an ellipsoid of extent ({', '.join(f'{e:.3g}' for e in frame.edge)})"
    follows = ", scaled by the local noise," if frame.log_edge.any() else ""
    return f"under about {frame.edge:.3g}{follows}"


def _weak_drift(data: Transitions) -> Iterator[str]:
    """The data weigh on the drift by the number of times that noise carries them across it."""
    crossings = data.crossings()
    if crossings.min() < FEWEST_CROSSINGS:
        yield (
            f"The drift is mostly prior: {data.state_names[crossings.argmin()]} crosses its range "
            f"only about {crossings.min():.0f} times, too few to show what pulls it back."
        )


def notes(run: Run) -> Iterator[str]:
    data, frame, sites = run.transitions, run.space.frame, run.space.whitening.loc
    yield from _data(data)
    if run.space.rounding is not None:
        yield from _rounding(data)
    resolution = [run.likelihood]
    if "drift_coefficients" in sites:
        resolution.append(f"{frame.levels} wavelet levels")
        yield from _weak_drift(data)
    if run.space.sticks:
        resolution.append(_counted(run.space.sticks, "stick"))
        yield f"Jumps: moves {_hole(frame)} count as drift and sigma."
    if "breaks" in sites or "intercepts" in sites:
        resolution.append(_counted(frame.used, "component"))
    if "log_density" in run.report:
        yield "Rows: after each x, the next value's mean, sd, and log density at observed ranks."
    if data.dimension > 1:
        yield (
            "Points: 'low' and 'high' are the mean states of a coordinate's outer tenths. Sigma is "
            "the lower Cholesky factor at the median."
        )
    yield f"Resolution: {'; '.join(resolution)}."
    if run.reference and not np.isnan((shift := run.diagnostics.shift).estimate):
        size = f"{shift.estimate:.2f} sd"
        if shift.estimate > NEGLIGIBLE:
            size += f", of which {max(shift.at_least, 0):.2f} is beyond the check's own noise"
        yield f"A finer one ({run.reference}) would move these means by up to {size}."
    yield f"Verdict: {run.diagnostics}."
