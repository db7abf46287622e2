"""A fitted jump diffusion, and the questions that only it answers."""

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

from jdbayes.arguments import check_count
from jdbayes.batching import over_draws
from jdbayes.inference.placement import Placement
from jdbayes.inference.sampling import sample
from jdbayes.models.jump_diffusion import JumpDiffusion, diffusion
from jdbayes.numerics import Floats
from jdbayes.process import Process
from jdbayes.results import curves, densities, futures
from jdbayes.results.comparison import JumpEvidence
from jdbayes.results.fit import Fit
from jdbayes.results.imputed import ImputedPaths, imputed_paths
from jdbayes.results.queries import Query, by_draw, by_time

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class DiffusionFit(Fit):
    """A posterior over jump diffusions."""

    @property
    def edge(self) -> Any:
        """The edge of the hole, at a state of typical noise: smaller jumps count as diffusion.

        In several dimensions the hole is an ellipsoid, and this is its extent in each coordinate.
        It is 0 for a model that counts every jump.
        """
        return self._run.space.frame.edge if self._run.space.model.has_hole else 0.0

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
        sizes = Query.of(
            "above", (self.edge if d == 1 else 1.0 * np.any(self.edge)) if above is None else above
        )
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

    @jax.enable_x64(True)
    def impute(
        self, samples: int = 1, transitions: Any = slice(None), substeps: int = 12, seed: int = 0
    ) -> ImputedPaths:
        """Paths between the observations, with the times and sizes of their jumps.

        Each of the `samples` is at its own posterior draw. `transitions` picks some by position: a
        slice, an array, or a mask such as `fit.jump_probability() > 0.5`.
        """
        samples = check_count("samples", samples, 1, self._run.theta[..., 0].size)
        substeps, seed = check_count("substeps", substeps, 2), check_count("seed", seed, 0)
        return imputed_paths(self._run, samples, transitions, substeps, seed)

    def process(self, chain: int = 0, draw: int = 0) -> Process:
        """One posterior draw, to simulate from or evaluate."""
        space, theta = self._run.space, self._run.theta[chain, draw]
        with jax.enable_x64(True):
            own = space.process(jnp.asarray(theta))
        return Process(
            own.drift,
            own.sigma,
            own.rate,
            own.sizes,
            own.jump,
            own.known_jumps,
            self.transitions.dimension,
        )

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
        return futures.stationary_density(self._run, x)

    def potential(self, x: ArrayLike) -> xr.DataArray:
        """Minus the integral of a scalar drift, from the median state."""
        return futures.potential(self._run, x)

    def stable_states(self) -> xr.Dataset:
        """By draw, the `count` of states within the data's range that the drift pulls toward, and
        the `location` of each, padded with NaN."""
        return futures.stable_states(self._run)

    @jax.enable_x64(True)
    def evidence_for_jumps(self, progress: bool = True) -> JumpEvidence:
        """Fit a diffusion to the same transitions, and compare the two by leave-one-out density."""
        run, model = self._run, self._run.space.model
        if not self.process().has_jumps:
            raise ValueError("This fit has no jumps to weigh. Ask a fit of jump_diffusion().")
        plain = replace(model, sizes=None) if isinstance(model, JumpDiffusion) else diffusion()
        # A diffusion meets large jumps by growing ever stiffer, and finer grids would only follow.
        other = Fit(
            sample(plain, run.transitions, "auto", Placement(4), 100, 0, progress, refine=False)
        )
        return JumpEvidence.of(self.add_log_likelihood(), other.add_log_likelihood())

    def plot(self, coordinates: Any = None) -> "Figure":
        """The series with its jumps; and drift, sigma, jump rate and Levy density, with bands.

        In several dimensions, the drift field and the Levy density in the plane of two
        `coordinates`, by name or position, which are the first two unless given.
        """
        from jdbayes.plots.overview import overview  # Matplotlib is slow to import

        return overview(self, (0, 1) if coordinates is None else coordinates)
