"""The result of criticising a fit."""

import textwrap
from functools import cached_property

import jax
import pandas as pd
import xarray as xr

from jdbayes.criticism.problems import find_problems
from jdbayes.criticism.residuals import residuals
from jdbayes.criticism.statistics import compare
from jdbayes.inference.run import Run
from jdbayes.numerics import thinned
from jdbayes.results.predictive import replicate
from jdbayes.results.queries import by_time

MOST_CHECKED, MOST_SIMULATED = 20_000, 5000
RANKED_AMONG, SIMULATED_SERIES = 24, 100


class Check:
    """How a model fails its data, if it does. The last 20,000 transitions are examined.

    Attributes:
        problems: The names of what was found.
        findings: By name, what was found and what to try.
        residuals: By time, each observation's normal score under its one-step prediction.
    """

    @jax.enable_x64(True)
    def __init__(self, run: Run, seed: int) -> None:
        self._run, self._seed = run, seed
        data = run.transitions.informative.take(slice(-MOST_CHECKED, None))
        scores = residuals(run.space, thinned(run.theta, RANKED_AMONG), data, seed)
        self.findings: dict[str, str] = find_problems(data, scores)
        self.problems: list[str] = list(self.findings)
        self.residuals: xr.DataArray = by_time("residual", scores, data)

    @cached_property
    def statistics(self) -> pd.DataFrame:
        """Statistics of the last 5,000 transitions, beside their quantiles over 100 series that
        were simulated from the posterior. A `share above` near 0 or 1 marks a misfit."""
        run = self._run
        data = run.transitions.informative.take(slice(-MOST_SIMULATED, None))
        theta = thinned(run.theta, SIMULATED_SERIES)
        return compare(data, replicate(run.space, theta, data, self._seed))

    def lines(self) -> list[str]:
        if not self.problems:
            return ["Check: the residuals show no problem."]
        return [f"Check, {name}: {text}" for name, text in self.findings.items()]

    def __repr__(self) -> str:
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in self.lines())
