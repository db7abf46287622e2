"""The table of identified quantities, under what was assumed and the verdict."""

import textwrap
from html import escape

import numpy as np
import pandas as pd
import xarray as xr

from jdbayes.inference.diagnostics import rhat_and_ess
from jdbayes.inference.run import Run
from jdbayes.results.check import Check
from jdbayes.results.idata import posterior
from jdbayes.results.notes import notes


class Summary(pd.DataFrame):
    """A DataFrame that prints the lines in `attrs["notes"]` above itself."""

    def __repr__(self) -> str:
        table = self.to_string(float_format="{:.4g}".format, formatters={"r_hat": "{:.3f}".format})
        lines = (textwrap.fill(note, 100, subsequent_indent="  ") for note in self.attrs["notes"])
        return "\n".join([*lines, "", table])

    def _repr_html_(self) -> str:
        notes = "<br>".join(map(escape, self.attrs["notes"]))
        return f"<p>{notes}</p>{self.to_html(float_format='{:.4g}'.format)}"


def _label(point: xr.DataArray) -> str:
    return f"{point.name}={point.item():.12g}" if point.dtype.kind == "f" else str(point.item())


def summarise(run: Run, check: Check) -> Summary:
    rows = {}
    for name, values in posterior(run).items():
        for index in np.ndindex(values.shape[2:]):
            labels = [_label(values[dim][i]) for dim, i in zip(values.dims[2:], index, strict=True)]
            row = f"{name}[{', '.join(labels)}]" if labels else str(name)
            rows[row] = values.to_numpy()[:, :, *index]
    draws = np.stack(list(rows.values()), axis=-1)
    rhat, ess = rhat_and_ess(draws)
    low, high = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    table = {"mean": draws.mean((0, 1)), "sd": draws.std((0, 1)), "5%": low, "95%": high}
    summary = Summary(table | {"ess": ess.astype(int), "r_hat": rhat}, index=list(rows))
    if run.diagnostics.approximation:  # that its draws are independent says nothing of their worth
        del summary["ess"], summary["r_hat"]
    summary.attrs["notes"] = [*notes(run), *check.lines()]
    return summary
