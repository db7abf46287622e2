"""Transition densities at posterior draws."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jdbayes.batching import in_blocks, over_draws
from jdbayes.inference.run import Run
from jdbayes.likelihoods import scalar_density, vector_density
from jdbayes.limits import MOST_VALUES, check_size
from jdbayes.numerics import Floats, thinned
from jdbayes.observations import Transitions
from jdbayes.posterior.target import Space

VECTOR_TOLERANCE = 0.02


class Densities(NamedTuple):
    """Logs by draw and point, and each point's Monte Carlo error if there is any."""

    values: Floats
    error: Floats | None


def _in_one_step(space: Space, theta: Array, states: Array, ends: Array) -> Array:
    return space.process(theta).at(states).log_prob(ends)


@jax.enable_x64(True)
def _on_model_scale(
    run: Run, theta: Floats, x: Floats, y: Floats, steps: Floats, quiet: bool = False
) -> Densities:
    advice = "Use score, which averages over the draws, or fewer points."
    check_size("The number of log densities", len(theta) * len(x), MOST_VALUES, advice)
    if run.transitions.discrete:

        def block(*pairs: Floats) -> Floats:
            return over_draws(_in_one_step, run.space, theta, *pairs).T

        return Densities(in_blocks(block, x, y[:, 0]).T, None)
    if x.shape[1] > 1:
        # A probability moves by at most a quarter of the error in its log odds.
        tolerance = VECTOR_TOLERANCE * (3 if quiet else 1)
        found = vector_density.log_density(run.space, theta, x, y, steps, tolerance)
        return Densities(found.quiet - found.whole if quiet else found.whole, found.error[0])
    # Well below the posterior sd of a log density, which shrinks as 1 / sqrt(n).
    tolerance = np.clip(len(run.transitions) ** -0.5, 1e-3, 1e-2)
    pairs = x[:, 0], y[:, 0], steps
    return Densities(scalar_density.log_density(run.space, theta, *pairs, tolerance, quiet), None)


def of_moves(run: Run, theta: Floats, x: Floats, y: Floats, steps: Floats) -> Densities:
    """In the user's units, for states (n, d) on the modelled scale."""
    found = _on_model_scale(run, theta, x, y, steps)
    found.values[:] += run.transitions.transform.log_jacobian(y)
    return found


def of_observations(run: Run, theta: Floats, data: Transitions) -> Densities:
    """As `of_moves`, where an observation may also be stale.

    That chance is spread over one tick. Without a tick, a repeat scores its probability.
    """
    x, y = data.vectors
    found, stale = of_moves(run, theta, data.states, y, data.step), data.recorded("stale", x).min(1)
    found.values[:] += np.log1p(-stale)
    at = np.flatnonzero((x == y).all(1) & (stale > 0))
    cell = (data.recorded("tick", x[at]) / data.transform.slope(x[at])).prod(1)
    fresh = np.where(cell > 0, found.values[:, at], -np.inf)
    found.values[:, at] = np.logaddexp(fresh, np.log(stale[at] / np.where(cell > 0, cell, 1)))
    return found


def averaging_draws(run: Run, data: Transitions) -> Floats:
    return thinned(run.theta, int(np.clip(3e6 / len(data), 8, 400)))


def jump_probability(run: Run) -> Floats:
    data = run.transitions
    quiet = _on_model_scale(run, averaging_draws(run, data), *data.vectors, data.step, True).values
    return 0.0 - np.expm1(quiet).mean(0) * ~data.stale
