"""The table of identified quantities, under what was assumed and the verdict."""

from html import escape

import numpy as np
import pandas as pd
import xarray as xr

from jdbayes.inference.diagnostics import rhat_and_ess
from jdbayes.inference.sampling import Run
from jdbayes.priors import AnyFrame
from jdbayes.priors.vector_frame import VectorFrame
from jdbayes.results.idata import posterior


class Summary(pd.DataFrame):
    """A DataFrame that prints the lines in `attrs["notes"]` above itself."""

    def __repr__(self) -> str:
        table = self.to_string(float_format="{:.4g}".format, formatters={"r_hat": "{:.3f}".format})
        return "\n".join([*self.attrs["notes"], "", table])

    def _repr_html_(self) -> str:
        notes = "<br>".join(map(escape, self.attrs["notes"]))
        return f"<p>{notes}</p>{self.to_html(float_format='{:.4g}'.format)}"


def _hole(frame: AnyFrame) -> str:
    if isinstance(frame, VectorFrame):
        return f"within an ellipsoid of extent ({', '.join(f'{e:.3g}' for e in frame.edge)})"
    follows = ", scaled by the local noise," if frame.edge_follows_pilot else ""
    return f"under about {frame.edge:.3g}{follows}"


def _notes(run: Run) -> list[str]:
    data, frame, shift = run.transitions, run.space.frame, run.diagnostics.shift.estimate
    sizes = {name: value.size for name, value in run.space.whitening.loc.items()}
    skipped = f" ({data.skipped} left out at gaps)" if data.skipped else ""
    notes = [
        f"{data.name}: {len(data)} transitions{skipped}, dt = {data.dt:g} {data.clock.unit}. "
        f"Drift and rates are per {data.clock.unit}."
    ]
    resolution = [run.likelihood]
    if "drift_coefficients" in sizes:
        resolution.append(f"{frame.levels} wavelet levels")
    if "jump_masses" in sizes:
        resolution.append(f"{sizes['jump_masses']} sticks")
        notes.append(f"Jumps: moves {_hole(frame)} count as drift and sigma.")
    if data.dimension > 1:
        notes.append(
            "Points: 'low' and 'high' are the mean states of a coordinate's outer tenths. Sigma is "
            "the lower Cholesky factor at the median."
        )
    return [
        *notes,
        f"Resolution: {'; '.join(resolution)}.",
        f"A finer one ({run.reference}) would move these means by up to {shift:.2f} sd.",
        f"Verdict: {run.diagnostics}.",
    ]


def _label(point: xr.DataArray) -> str:
    return f"{point.name}={point.item():.12g}" if point.dtype.kind == "f" else point.item()


def summarise(run: Run) -> Summary:
    rows = {}
    for name, values in posterior(run).items():
        for index in np.ndindex(values.shape[2:]):
            labels = [_label(values[dim][i]) for dim, i in zip(values.dims[2:], index, strict=True)]
            row = f"{name}[{', '.join(labels)}]" if labels else str(name)
            rows[row] = values.to_numpy()[:, :, *index]
    draws = np.stack(list(rows.values()), axis=-1)
    with np.errstate(invalid="ignore", divide="ignore"):  # a row may be fixed by the model
        rhat, ess = rhat_and_ess(draws)
    low, high = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    table = {"mean": draws.mean((0, 1)), "sd": draws.std((0, 1)), "5%": low, "95%": high}
    summary = Summary(table | {"ess": ess.astype(int), "r_hat": rhat}, index=list(rows))
    summary.attrs["notes"] = _notes(run)
    return summary
