"""A fitted jump diffusion, and the questions that it answers."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from jdbayes.arguments import check_count, check_dt, check_pairs
from jdbayes.inference.diagnostics import Diagnostics
from jdbayes.inference.sampling import FEWEST_DRAWS, Run, extended, finished, sample
from jdbayes.models.jump_diffusion import JumpDiffusion, diffusion
from jdbayes.numerics import Floats, over_draws
from jdbayes.observations import Transitions, read_like
from jdbayes.process import Process
from jdbayes.results import curves, densities, futures, storage
from jdbayes.results.check import Check
from jdbayes.results.comparison import JumpEvidence
from jdbayes.results.idata import predictive_groups, to_datatree
from jdbayes.results.imputed import ImputedPaths, imputed_paths
from jdbayes.results.queries import Query, by_draw, by_time, draw_coords, time_coords, with_error
from jdbayes.results.summary import Summary, summarise

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit:
    """A posterior over jump diffusions.

    Methods return `xarray.DataArray`s in the data's units. Unless they say otherwise, dimensions
    are (chain, draw), then one for each argument that holds several points, then any coordinates.
    In several dimensions a point is an array (d,), and transition densities are Monte Carlo
    estimates that carry their `standard_error`.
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

    @property
    def edge(self) -> Any:
        """The edge of the hole, at a state of typical noise: smaller jumps count as diffusion.

        In several dimensions the hole is an ellipsoid, and this is its extent in each coordinate.
        A classical model has no hole.
        """
        return 0.0 if self._run.space.model.has_formula else self._run.space.frame.edge

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws, for ArviZ."""
        return to_datatree(self._run)

    @jax.enable_x64(True)
    def _evaluate(self, function: Callable[..., Array], *arguments: Any) -> Floats:
        return over_draws(function, self._run.space, self._run.theta, *arguments)

    def drift(self, x: ArrayLike) -> xr.DataArray:
        """The velocity between jumps."""
        states = Query.of("x", x, self.transitions)
        values = self._evaluate(curves.drift, states.padded)
        return by_draw("drift", values, states, coordinate=self.transitions.names)

    def sigma(self, x: ArrayLike) -> xr.DataArray:
        """In several dimensions, the lower Cholesky factor of the diffusion matrix."""
        states, names = Query.of("x", x, self.transitions), self.transitions.names
        values = self._evaluate(curves.sigma, states.padded)
        return by_draw("sigma", values, states, coordinate=names, shock=names)

    def _of_jumps(
        self, table: Callable[..., Array], x: ArrayLike | None, sizes: Query, *rest: Any
    ) -> xr.DataArray:
        if x is None:
            points = self._run.points
            values = self._evaluate(table, sizes.padded, points.cells, points.occupancy, *rest)
            return by_draw(table.__name__, values, sizes)
        states = Query.of("x", x, self.transitions)
        values = self._evaluate(table, sizes.padded, states.padded, None, *rest)
        return by_draw(table.__name__, values, sizes, states)

    def levy_density(self, z: ArrayLike, x: ArrayLike | None = None) -> xr.DataArray:
        """Jumps of size z per unit time and size, at x or averaged over the observed states."""
        return self._of_jumps(curves.levy_density, x, Query.of("z", z, self.transitions))

    def jump_rate(self, x: ArrayLike | None = None, above: ArrayLike | None = None) -> xr.DataArray:
        """Jumps per unit time with a norm over `above`; by default, those beyond the hole's edge.

        It is at x, or averaged over the observed states.
        """
        points, d = self._run.points, self.transitions.dimension
        sizes = Query.of("above", (self.edge if d == 1 else 1.0) if above is None else above)
        if (sizes.points < 0).any():
            raise ValueError("above is a magnitude, so it cannot be negative.")
        metric = points.metric if above is None or d == 1 else np.eye(d)
        rates = self._of_jumps(curves.jump_rate, x, sizes, metric)
        if above is None and d > 1:
            return rates.drop_vars("above")
        return rates.transpose(..., "above", missing_dims="ignore")

    def jump_probability(self) -> xr.DataArray:
        """For each transition, by its end time, the posterior probability that it held a jump."""
        return by_time("jump_probability", self._jump_probability.copy(), self.transitions)

    @cached_property
    def _jump_probability(self) -> Floats:
        return densities.jump_probability(self._run)

    def transition_logpdf(
        self, x: ArrayLike, y: ArrayLike, dt: float | None = None
    ) -> xr.DataArray:
        """The log density of y a time dt after x, pairwise. By default dt is the data's."""
        data = self.transitions
        ends = Query.of("x", x, data), Query.of("y", y, data)
        pairs = check_pairs(*(end.points for end in ends))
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
            for label in Query(name, points, single).coords.values():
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
        new = read_like(self.transitions, data, dt, times)
        theta = densities.averaging_draws(self._run, new)
        values, error = densities.of_observations(self._run, theta, new)
        return with_error(by_time("score", logsumexp(values, 0) - np.log(len(theta)), new), error)

    @jax.enable_x64(True)
    def impute(
        self, samples: int = 1, transitions: Any = slice(None), substeps: int = 12, seed: int = 0
    ) -> ImputedPaths:
        """Paths between the observations, with the times and sizes of their jumps.

        Each of the `samples` is at its own posterior draw. `transitions` picks some by position: a
        slice, an array, or a mask such as `fit.jump_probability() > 0.5`.
        """
        counts = check_count("samples", samples), check_count("substeps", substeps, 2)
        return imputed_paths(
            self._run, counts[0], transitions, counts[1], check_count("seed", seed, 0)
        )

    def process(self, chain: int = 0, draw: int = 0) -> Process:
        """One posterior draw, to simulate from or evaluate."""
        space, theta = self._run.space, self._run.theta[chain, draw]
        with jax.enable_x64(True):
            own = space.process(jnp.asarray(theta))
        return Process(own.drift, own.sigma, own.rate, own.sizes, self.transitions.dimension)

    def forecast(self, steps: int, start: ArrayLike | None = None, seed: int = 0) -> xr.DataArray:
        """One path for each draw, by step. By default it starts from the last observation, and
        the steps carry their future `time`."""
        return futures.forecast(self._run, steps, start, seed)

    def first_passage(
        self,
        level: ArrayLike,
        horizon: ArrayLike,
        start: ArrayLike | None = None,
        coordinate: Any = None,
    ) -> xr.DataArray:
        """The probability of reaching or jumping past `level` at any time within `horizon`.

        It starts from the last observation by default. In several dimensions, name a `coordinate`.
        """
        return futures.first_passage(self._run, level, horizon, start, coordinate)

    def mean_exit_time(
        self, low: ArrayLike = -np.inf, high: ArrayLike = np.inf, start: ArrayLike | None = None
    ) -> xr.DataArray:
        """The mean time until the process first leaves (low, high), by default from the last
        observation. It is infinite for a draw that may wander off on an open side."""
        return futures.mean_exit_time(self._run, low, high, start)

    def stationary_density(self, x: ArrayLike) -> xr.DataArray:
        """The density of the state in the long run."""
        return futures.stationary_density(self._run, x)

    def potential(self, x: ArrayLike) -> xr.DataArray:
        """Minus the integral of a scalar drift, from the median state."""
        return futures.potential(self._run, x)

    def stable_states(self) -> xr.Dataset:
        """By draw, the `count` of states within the data's range that the drift pulls toward, and
        the `location` of each, padded with NaN."""
        return futures.stable_states(self._run)

    def add_predictive(self, draws: int = 100, seed: int = 0) -> xr.DataTree:
        """Add to `idata` about `draws` whole series like the data, from the posterior and from the
        prior, and return it."""
        counts = check_count("draws", draws), check_count("seed", seed, 0)
        for name, group in predictive_groups(self._run, *counts).items():
            self.idata[name] = xr.DataTree(group)
        return self.idata

    @jax.enable_x64(True)
    def evidence_for_jumps(self, progress: bool = True) -> JumpEvidence:
        """Fit a diffusion to the same transitions, and compare the two by leave-one-out density."""
        run, model = self._run, self._run.space.model
        if not self.process().has_jumps:
            raise ValueError("This fit has no jumps to weigh. Ask a fit of jump_diffusion().")
        plain = replace(model, sizes=None) if isinstance(model, JumpDiffusion) else diffusion()
        # A diffusion meets large jumps by growing ever stiffer, and finer grids would only follow.
        other = Fit(sample(plain, run.transitions, "auto", 4, 100, 0, progress, refine=False))
        return JumpEvidence.of(self.add_log_likelihood(), other.add_log_likelihood())

    @jax.enable_x64(True)
    def extend(self, draws: int | None = None, progress: bool = True) -> "Fit":
        """A new fit with `draws` more in each chain; by default, enough to converge alone."""
        if self.diagnostics.approximation:
            raise ValueError("More draws would not improve a rough fit. Fit without method=.")
        count = None if draws is None else check_count("draws", draws, FEWEST_DRAWS)
        return Fit(finished(extended(self._run, count, progress)))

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

    def plot(self, coordinates: Any = None) -> "Figure":
        """The series with its jumps; and drift, sigma, jump rate and Levy density, with bands.

        In several dimensions, the drift field and the Levy density in the plane of two
        `coordinates`, by name or position, which are the first two unless given.
        """
        from jdbayes.plots.overview import overview  # Matplotlib is slow to import

        return overview(self, (0, 1) if coordinates is None else coordinates)
