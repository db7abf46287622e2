"""A fitted jump diffusion, and the questions that it answers."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from jdbayes.inference.diagnostics import Diagnostics
from jdbayes.inference.sampling import Run
from jdbayes.likelihoods import scalar_density, vector_density
from jdbayes.numerics import Floats, over_draws, thinned
from jdbayes.observations import Transitions, check_count, check_dt, check_pairs, read_like
from jdbayes.process import Process
from jdbayes.results import curves
from jdbayes.results.idata import to_datatree
from jdbayes.results.imputed import ImputedPaths, imputed_paths
from jdbayes.results.queries import Query, by_draw, by_time, draw_coords, time_coords, with_error
from jdbayes.results.summary import Summary, summarise

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VECTOR_TOLERANCE = 0.02
MOST_POINTWISE_VALUES = 500_000_000


class Fit:
    """A posterior over jump diffusions.

    Methods return `xarray.DataArray`s in the data's units. Unless they say otherwise, dimensions
    are (chain, draw), then one for each argument that holds several points, then any coordinates.
    In several dimensions a point is an array (d,), and transition densities are Monte Carlo
    estimates that carry their `standard_error`.
    """

    def __init__(self, run: Run) -> None:
        self._run = run

    def __repr__(self) -> str:
        return f"<Fit to {len(self.transitions)} transitions, {self.diagnostics}>"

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
        """
        return self._run.space.frame.edge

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
        sizes = Query.of("above", points.sizes[0] if above is None else above)
        if (sizes.points < 0).any():
            raise ValueError("above is a magnitude, so it cannot be negative.")
        metric = points.metric if above is None or d == 1 else np.eye(d)
        rates = self._of_jumps(curves.jump_rate, x, sizes, metric)
        if above is None and d > 1:
            return rates.drop_vars("above")
        return rates.transpose(..., "above", missing_dims="ignore")

    @jax.enable_x64(True)
    def _log_density(
        self, theta: Floats, x: Floats, y: Floats, dt: float, quiet: bool = False
    ) -> tuple[Floats, Floats | None]:
        """By draw and point, log p or the log probability of no jump; and any Monte Carlo error."""
        space = self._run.space
        if x.shape[1] > 1:
            # A probability moves by at most a quarter of the error in its log odds.
            tolerance = VECTOR_TOLERANCE * (3 if quiet else 1)
            found = vector_density.log_density(space, theta, x, y, dt, tolerance)
            return found.quiet - found.whole if quiet else found.whole, found.error[0]
        # Well below the posterior sd of a log density, which shrinks as 1 / sqrt(n).
        tolerance = np.clip(len(self.transitions) ** -0.5, 1e-3, 1e-2)
        return scalar_density.log_density(
            space, theta, x[:, 0], y[:, 0], dt, tolerance, quiet
        ), None

    def _averaging_draws(self, transitions: Transitions) -> Floats:
        return thinned(self._run.theta, int(np.clip(3e6 / len(transitions), 16, 400)))

    def _every_draw(self, x: Floats, y: Floats, dt: float) -> tuple[Floats, Floats | None]:
        theta = self._run.theta
        if theta[..., 0].size * len(x) > MOST_POINTWISE_VALUES:
            raise ValueError(
                f"{theta[..., 0].size} draws of {len(x)} log densities would not fit in memory. "
                "Use score, which averages over the draws, or fewer points."
            )
        values, error = self._log_density(np.concatenate(theta), x, y, dt)
        return values.reshape(*theta.shape[:2], -1), error

    def jump_probability(self) -> xr.DataArray:
        """For each transition, by its end time, the posterior probability that it held a jump."""
        data = self.transitions
        quiet = self._log_density(self._averaging_draws(data), *data.vectors, data.dt, True)[0]
        return by_time("jump_probability", 0.0 - np.expm1(quiet).mean(0), data)

    def transition_logpdf(
        self, x: ArrayLike, y: ArrayLike, dt: float | None = None
    ) -> xr.DataArray:
        """The log density of y a time dt after x, pairwise. By default dt is the data's."""
        data = self.transitions
        ends = Query.of("x", x, data), Query.of("y", y, data)
        pairs = check_pairs(*(end.points for end in ends))
        values, error = self._every_draw(
            pairs[0], pairs[1], data.dt if dt is None else check_dt(dt)
        )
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
        data = self.transitions
        values, error = self._every_draw(*data.vectors, data.dt)
        coords = draw_coords(values) | time_coords(data)
        array = xr.DataArray(values, coords, ("chain", "draw", "time"), "end")
        self.idata["log_likelihood"] = xr.DataTree(with_error(array, error).to_dataset())
        return self.idata

    def score(self, data: Any, dt: float | None = None, times: Any = None) -> xr.DataArray:
        """The log posterior predictive density of each transition of new data, by its end time.

        Data with no times of their own, or any data if the fit was given `dt`, take the fit's.
        """
        new = read_like(self.transitions, data, dt, times)
        theta = self._averaging_draws(new)
        values, error = self._log_density(theta, *new.vectors, new.dt)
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
            return Process(
                **vars(space.dynamics(jnp.asarray(theta))), dimension=self.transitions.dimension
            )

    def summary(self) -> Summary:
        """A DataFrame of the identified quantities, which prints with the verdict above it."""
        return summarise(self._run)

    def plot(self, coordinates: Any = None) -> "Figure":
        """The series with its jumps; and drift, sigma, jump rate and Levy density, with bands.

        In several dimensions, the drift field and the Levy density in the plane of two
        `coordinates`, by name or position, which are the first two unless given.
        """
        from jdbayes.results import plane_plots, plots  # pyplot is slow to import

        if self.transitions.dimension == 1:
            return plots.overview(self)
        return plane_plots.overview(self, self._run, (0, 1) if coordinates is None else coordinates)
