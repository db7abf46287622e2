"""The questions that any fitted Markov process answers."""

import os
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import jax
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from jdbayes.arguments import check_count, check_dt, check_pairs
from jdbayes.inference.attempt import FEWEST_DRAWS
from jdbayes.inference.diagnostics import Diagnostics
from jdbayes.inference.run import Run
from jdbayes.inference.sampling import extended, finished
from jdbayes.models import Model
from jdbayes.observations import Transitions
from jdbayes.results import densities, futures, storage
from jdbayes.results.check import Check
from jdbayes.results.idata import predictive_groups, to_datatree
from jdbayes.results.queries import (
    Query,
    as_given,
    by_draw,
    by_time,
    draw_coords,
    some_draws,
    time_coords,
    with_error,
)
from jdbayes.results.summary import Summary, summarise

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit:
    """A posterior over transition densities.

    Methods return `xarray.DataArray`s in the data's units. Unless they say otherwise, dimensions
    are (chain, draw), then one for each argument that holds several points, then any coordinates.
    In several dimensions a point is an array (d,), and transition densities are Monte Carlo
    estimates that carry their `standard_error`. A state with several lags is an array of them,
    newest first. With a transform, the curves are those of the transformed series.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._checks: dict[int, Check] = {}

    def __repr__(self) -> str:
        return f"<Fit to {len(self.transitions)} transitions, {self.diagnostics}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def diagnostics(self) -> Diagnostics:
        return self._run.diagnostics

    @property
    def transitions(self) -> Transitions:
        """The pairs of observations that were fitted, and their clock."""
        return self._run.transitions

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws, for ArviZ."""
        return to_datatree(self._run)

    def transition_logpdf(
        self, x: ArrayLike, y: ArrayLike, dt: float | None = None
    ) -> xr.DataArray:
        """The log density of y a time dt after x, pairwise. By default dt is the data's."""
        data = self.transitions
        if data.discrete and dt is not None and not np.isclose(check_dt(dt), data.dt):
            raise ValueError(f"This model takes one step of {data.dt:g} at a time. Leave out dt=.")
        ends = Query.of("x", x, data, lagged=True), Query.of("y", y, data)
        pairs = check_pairs(*(end.points for end in ends))
        pairs = pairs[0], pairs[1][:, : data.dimension]
        states = data.transform.forward(pairs[0], "x"), data.transform.forward(pairs[1], "y")
        steps, theta = (
            np.full(len(pairs[0]), data.dt if dt is None else check_dt(dt)),
            self._run.theta,
        )
        values, error = densities.of_moves(self._run, np.concatenate(theta), *states, steps)
        values = values.reshape(*theta.shape[:2], -1)
        single = all(end.single for end in ends)
        numbers = Query("pair", np.arange(len(pairs[0]))[:, None], single)
        result = with_error(by_draw("transition_logpdf", values, numbers), error)
        for name, points in zip("xy", pairs, strict=True):
            for label in Query(name, as_given(points, data), single).coords.values():
                result.coords[name] = result.dims[2:], label
        return result

    def add_log_likelihood(self) -> xr.DataTree:
        """Add to `idata` each draw's log density of each transition, for `az.loo`, and return it.

        The path between observations is summed out, whichever likelihood was sampled.
        """
        if "log_likelihood" in self.idata.children:
            return self.idata
        data, theta = self.transitions, self._run.theta
        values, error = densities.of_observations(self._run, np.concatenate(theta), data)
        values = values.reshape(*theta.shape[:2], -1)
        coords = draw_coords(values) | time_coords(data)
        array = xr.DataArray(values, coords, ("chain", "draw", "time"), "end")
        self.idata["log_likelihood"] = xr.DataTree(with_error(array, error).to_dataset())
        return self.idata

    def score(self, data: Any, dt: float | None = None, times: Any = None) -> xr.DataArray:
        """The log posterior predictive density of each transition of new data, by its end time.

        Data with no times of their own, or any data if the fit was given `dt`, take the fit's.
        """
        new = cast(Model, self._run.space.model).read_like(self.transitions, data, dt, times)
        theta = densities.averaging_draws(self._run, new)
        values, error = densities.of_observations(self._run, theta, new)
        return with_error(by_time("score", logsumexp(values, 0) - np.log(len(theta)), new), error)

    def forecast(self, steps: int, start: Any = None, seed: int = 0) -> xr.DataArray:
        """One path for each draw, by step. By default it starts from the last observation, and
        the steps carry their future `time`."""
        return futures.forecast(self._run, steps, start, seed)

    def add_predictive(self, draws: int | None = None, seed: int = 0) -> xr.DataTree:
        """Add to `idata` about `draws` whole series like the data, from the posterior and from the
        prior, and return it. By default 100, or down to 8 for series of over 5,000 points."""
        if draws is None:
            draws = int(np.clip(5e5 / len(self.transitions), 8, 100))
        counts = check_count("draws", draws), check_count("seed", seed, 0)
        for name, group in predictive_groups(self._run, *counts).items():
            self.idata[name] = xr.DataTree(group)
        return self.idata

    @jax.enable_x64(True)
    def extend(self, draws: int | None = None, progress: bool = True) -> Self:
        """A new fit with `draws` more in each chain; by default, enough to converge alone."""
        if self.diagnostics.approximation:
            raise ValueError("More draws would not improve a rough fit. Fit without method=.")
        count = None if draws is None else check_count("draws", draws, FEWEST_DRAWS)
        return type(self)(finished(extended(self._run, count, progress)))

    def thin(self, draws: int) -> Self:
        """A new fit with about so many evenly spread draws in all, whose methods are that much
        quicker. It keeps the verdict on them all."""
        run = self._run
        # A summary compares the halves of each chain, so they need two draws each.
        kept = some_draws(run.theta, max(check_count("draws", draws), 4 * len(run.theta)))
        stats, report = ({k: v[:, kept] for k, v in own.items()} for own in (run.stats, run.report))
        return type(self)(replace(run, theta=run.theta[:, kept], stats=stats, report=report))

    def save(self, path: str | os.PathLike) -> None:
        """Write one netCDF file, which `jd.load` reads. Any old file stays whole until then."""
        storage.save(self._run, self.idata, path)

    def check(self, seed: int = 0) -> Check:
        """Test the one-step predictions against the data. `.problems` names what is wrong."""
        if (seed := check_count("seed", seed, 0)) not in self._checks:
            self._checks[seed] = Check(self._run, seed)
        return self._checks[seed]

    def summary(self) -> Summary:
        """A DataFrame of the identified quantities, under the verdict and any misfit."""
        return summarise(self._run, self.check())

    def stationary_density(self, x: ArrayLike) -> xr.DataArray:
        """The density of the state in the long run."""
        raise NotImplementedError

    def plot(self) -> "Figure":
        """One figure of the whole fit."""
        raise NotImplementedError
