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

from jdbayes.dynamics import Dynamics
from jdbayes.inference.diagnostics import Diagnostics
from jdbayes.inference.sampling import Run
from jdbayes.likelihoods.density import log_density
from jdbayes.numerics import Floats, over_draws, pad_to, round_up, thinned
from jdbayes.observations import Transitions, check_dt, check_pairs, check_points, read
from jdbayes.posterior.report import rate_above
from jdbayes.posterior.target import Space
from jdbayes.process import Process
from jdbayes.results.idata import draw_coords, to_datatree
from jdbayes.results.summary import Summary, summarise

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _drift(space: Space, theta: Array, x: Array) -> Array:
    return jax.vmap(space.dynamics(theta).drift_at)(x[:, None])[:, 0]


def _sigma(space: Space, theta: Array, x: Array) -> Array:
    return jax.vmap(space.dynamics(theta).sigma_at)(x[:, None])[:, 0, 0]


def _levy_density(dynamics: Dynamics, x: Array, z: Array) -> Array:
    if not dynamics.has_jumps:
        return jnp.zeros(())
    return dynamics.rate_at(x[None]) * dynamics.sizes_at(x[None]).density(z[None])


def _by_size_and_state(quantity: Callable[[Dynamics, Array, Array], Array]) -> Callable[..., Array]:
    def table(space: Space, theta: Array, sizes: Array, x: Array, occupancy: Array | None) -> Array:
        dynamics = space.dynamics(theta)
        values = jax.vmap(lambda size: jax.vmap(lambda at: quantity(dynamics, at, size))(x))(sizes)
        return values if occupancy is None else values @ occupancy

    return table


_levy_table, _rate_table = _by_size_and_state(_levy_density), _by_size_and_state(rate_above)


def _padded(points: Floats) -> Floats:
    return pad_to(points.ravel(), round_up(points.size, 2))


def _vector(name: str, points: ArrayLike) -> Floats:
    values = check_points(name, points)
    if values.ndim > 1 and values.shape[1:] != (1,):
        raise ValueError(f"{name} must be a number or a flat array, not of shape {values.shape}.")
    return values.ravel() if values.ndim else values


class Fit:
    """A posterior over jump diffusions.

    Methods return `xarray.DataArray`s in the data's units. Unless they say otherwise, dimensions
    are (chain, draw), then one for each argument that is an array.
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
    def edge(self) -> float:
        """The edge of the hole, at a state of typical noise: smaller jumps count as diffusion."""
        return self._run.space.frame.edge

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws, for ArviZ."""
        return to_datatree(self._run)

    def _labelled(self, name: str, values: Floats, **points: np.ndarray) -> xr.DataArray:
        """Strip the padding from one axis per argument, and drop the axes of scalar ones."""
        index = (slice(len(p)) if p.ndim else 0 for p in points.values())
        dims = ["chain", "draw", *(dim for dim, p in points.items() if p.ndim)]
        coords = draw_coords(self._run) | points
        return xr.DataArray(values[:, :, *index], coords, dims, name)

    @jax.enable_x64(True)
    def _evaluate(self, function: Callable[..., Array], *arguments: Any) -> Floats:
        return over_draws(function, self._run.space, self._run.theta, *arguments)

    def drift(self, x: ArrayLike) -> xr.DataArray:
        """The velocity between jumps."""
        states = _vector("x", x)
        return self._labelled("drift", self._evaluate(_drift, _padded(states)), x=states)

    def sigma(self, x: ArrayLike) -> xr.DataArray:
        states = _vector("x", x)
        return self._labelled("sigma", self._evaluate(_sigma, _padded(states)), x=states)

    def _of_jumps(
        self, name: str, table: Callable[..., Array], x: ArrayLike | None, **size: Floats
    ) -> xr.DataArray:
        (sizes,), points = size.values(), self._run.points
        if x is None:
            values = self._evaluate(table, _padded(sizes), points.cells, points.occupancy)
            return self._labelled(name, values, **size)
        states = _vector("x", x)
        values = self._evaluate(table, _padded(sizes), _padded(states), None)
        return self._labelled(name, values, **size, x=states)

    def levy_density(self, z: ArrayLike, x: ArrayLike | None = None) -> xr.DataArray:
        """Jumps of size z per unit time and size, at x or averaged over the observed states."""
        return self._of_jumps("levy_density", _levy_table, x, z=_vector("z", z))

    def jump_rate(self, x: ArrayLike | None = None, above: ArrayLike | None = None) -> xr.DataArray:
        """Jumps per unit time larger in magnitude than `above`, by default the hole's `edge`.

        It is at x, or averaged over the observed states.
        """
        sizes = _vector("above", self.edge if above is None else above)
        if (sizes < 0).any():
            raise ValueError("above is a magnitude, so it cannot be negative.")
        rates = self._of_jumps("jump_rate", _rate_table, x, above=sizes)
        return rates.transpose(..., "above", missing_dims="ignore")

    @jax.enable_x64(True)
    def _log_density(
        self, theta: Floats, x: Floats, y: Floats, dt: float, quiet: bool = False
    ) -> Floats:
        # Well below the posterior sd of a log density, which shrinks as 1 / sqrt(n).
        tolerance = np.clip(len(self.transitions) ** -0.5, 1e-3, 1e-2)
        return log_density(self._run.space, theta, x, y, dt, tolerance, quiet)

    def _averaging_draws(self, transitions: Transitions) -> Floats:
        return thinned(self._run.theta, int(np.clip(3e6 / len(transitions), 16, 400)))

    def jump_probability(self) -> xr.DataArray:
        """For each transition, by its end time, the posterior probability that it held a jump."""
        data = self.transitions
        quiet = self._log_density(self._averaging_draws(data), data.x, data.y, data.dt, quiet=True)
        return _by_time("jump_probability", 0.0 - np.expm1(quiet).mean(0), data)

    def transition_logpdf(
        self, x: ArrayLike, y: ArrayLike, dt: float | None = None
    ) -> xr.DataArray:
        """The log density of y a time dt after x, pairwise. By default dt is the data's."""
        starts, ends = check_pairs(_vector("x", x), _vector("y", y))
        theta, step = self._run.theta, self.transitions.dt if dt is None else check_dt(dt)
        values = self._log_density(np.concatenate(theta), starts.ravel(), ends.ravel(), step)
        pairs = np.arange(starts.size).reshape(starts.shape)
        result = self._labelled(
            "transition_logpdf", values.reshape(*theta.shape[:2], -1), pair=pairs
        )
        return result.assign_coords(x=(result.dims[2:], starts), y=(result.dims[2:], ends))

    def score(self, data: Any, dt: float | None = None, times: Any = None) -> xr.DataArray:
        """The log posterior predictive density of each transition of new data, by its end time.

        Data with no times of their own, or any data if the fit was given `dt`, take the fit's.
        """
        own = self.transitions.clock
        new = read(data, own.dt if own.given and dt is None and times is None else dt, times)
        if new.clock.unit == "step":
            new = read(data, own.dt)
        elif not new.clock.given and times is None and not own.shares_unit(new.clock):
            raise ValueError(
                f"The fit counts time by the {own.unit} and the new data by the {new.clock.unit}. "
                "Pass dt= in the fit's unit."
            )
        theta = self._averaging_draws(new)
        values = self._log_density(theta, new.x, new.y, new.dt)
        return _by_time("score", logsumexp(values, axis=0) - np.log(len(theta)), new)

    def process(self, chain: int = 0, draw: int = 0) -> Process:
        """One posterior draw, to simulate from or evaluate."""
        space, theta = self._run.space, self._run.theta[chain, draw]
        with jax.enable_x64(True):
            return Process(**vars(space.dynamics(jnp.asarray(theta))))

    def summary(self) -> Summary:
        """A DataFrame of the identified quantities, which prints with the verdict above it."""
        return summarise(self._run)

    def plot(self) -> "Figure":
        """The series with its jumps; and drift, sigma, jump rate and Levy density, with bands."""
        from jdbayes.results.plots import overview  # pyplot is slow to import

        return overview(self)


def _by_time(name: str, values: Floats, transitions: Transitions) -> xr.DataArray:
    array = xr.DataArray(values, {"time": transitions.end_times.rename("time")}, "time", name)
    return array.assign_coords(path=("time", transitions.path)) if transitions.path.any() else array
