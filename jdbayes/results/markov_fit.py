"""A fitted model in discrete time."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from jdbayes.batching import over_draws
from jdbayes.likelihoods.axis import Axis
from jdbayes.markov import Kernel
from jdbayes.numerics import Floats, round_up
from jdbayes.outlook import markov
from jdbayes.results.diffusion_fit import DiffusionFit
from jdbayes.results.fit import Fit
from jdbayes.results.futures import SIMULATED_DRAWS
from jdbayes.results.queries import Query, as_given, by_draw, some_draws

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_NODES, MOST_NODES = 128, 768


class MarkovFit(Fit):
    """A posterior over the density of the next value, given the last few."""

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name in vars(DiffusionFit):
            raise AttributeError(
                f"A Markov model in discrete time has no {name}: it has no drift, diffusion or "
                "jumps, only a transition density. Fit jd.models.jump_diffusion() for that."
            )
        return object.__getattribute__(self, name)

    @jax.enable_x64(True)
    def process(self, chain: int = 0, draw: int = 0) -> Kernel:
        """One posterior draw, to simulate from or evaluate. A chain's labels are numbered."""
        return self._run.space.process(jnp.asarray(self._run.theta[chain, draw]))

    def _nodes(self) -> tuple[Floats, Floats]:
        frame, model = self._run.space.frame, self._run.space.model
        if count := len(self.transitions.labels):
            return np.arange(1.0 * count), np.ones(count)
        anchor, width = frame.anchor, frame.width
        low, high = getattr(model, "bounds", None) or (
            frame.low - 3 * frame.noise,
            frame.high + 3 * frame.noise,
        )
        if model.positive:
            anchor, width, low, high = 0.0, frame.spread / 100, 0.0, 4 * frame.high
        count = round_up(min(4 * (frame.high - frame.low) / frame.noise, MOST_NODES), FEWEST_NODES)
        nodes, widths = Axis(low, high, lambda x: np.hypot(x - anchor, width)).nodes(count)
        return nodes.clip(low, high), widths * np.r_[0.5, np.ones(count - 2), 0.5]

    @jax.enable_x64(True)
    def stationary_density(self, x: Any) -> xr.DataArray:
        """Of one value in the long run; for a chain, the probability of each label."""
        data, space, theta = self.transitions, self._run.space, self._run.theta
        points, draws = Query.of("x", x, data), np.arange(theta.shape[1])
        states = data.transform.forward(points.padded, "x")
        if (kernel := self.process()).stationary is not None:
            values = over_draws(markov.known_density, space, theta, states[:, 0])
        elif kernel.order == 1:
            values = over_draws(markov.solved_density, space, theta, states[:, 0], *self._nodes())
        else:
            draws, known = (
                some_draws(theta, SIMULATED_DRAWS),
                (states[:, 0], self._run.points.cells),
            )
            values = over_draws(markov.simulated_density, space, theta[:, draws], *known, seed=0)
        if np.isnan(values).mean() > 0.5:
            raise ValueError("This process has no stationary density: nothing pulls it back.")
        values *= np.exp(data.transform.log_jacobian(states))
        labelled = points._replace(points=as_given(points.points, data))
        return by_draw("stationary_density", values, labelled).assign_coords(draw=draws)

    def plot(self) -> "Figure":
        """The series, the transition density, and the long run or the effects of the lags."""
        from jdbayes.plots.overview import markov_overview  # Matplotlib is slow to import

        return markov_overview(self)
