"""The two ways to a fit."""

import warnings
from typing import Any

import jax
from numpyro.infer import MCMC

from jdbayes.inference.from_mcmc import read_mcmc
from jdbayes.inference.sampling import Run, sample
from jdbayes.models import BoundModel, Model, jump_diffusion
from jdbayes.models.base import check_likelihood
from jdbayes.observations import check_count, read_for_fitting
from jdbayes.posterior.plan import Likelihood
from jdbayes.results.fit import Fit


class ConvergenceWarning(UserWarning):
    """A fit did not pass its diagnostics."""


def _finished(run: Run) -> Fit:
    if not run.diagnostics.converged:
        warnings.warn(f"The fit has {run.diagnostics}.", ConvergenceWarning, stacklevel=3)
    return Fit(run)


def fit(
    data: Any,
    model: Model | None = None,
    *,
    dt: float | None = None,
    times: Any = None,
    likelihood: Likelihood = "auto",
    chains: int = 4,
    draws: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Fit:
    """Sample the posterior of a model given a series on an even clock.

    Args:
        data: An array (n,) or (n, d), a pandas Series or DataFrame, or a list of them that are
            paths of one process.
        model: By default, `jd.models.jump_diffusion()`.
        dt: The time between rows. Without it or `times`, it is read from the index, or is 1.
        times: The time of each row, or a list of such arrays for a list of paths.
        likelihood: "grid" sums out a scalar path between observations, "skeleton" imputes any
            path, and "auto" takes the cheapest that passes the check of its resolution.
        chains: How many chains to run, on all cores or together on a GPU.
        draws: Draws per chain. Without it, sampling goes on until R-hat is at most 1.01 and the
            effective sample size at least 400, or until there are 20,000 draws in all.
        seed: On a CPU, the same seed and data give the same draws.
        progress: Whether to show a progress bar.
    """
    model = jump_diffusion() if model is None else model
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be built by calling a function in jd.models, but it is {model!r}. "
            "To give the time step, pass dt= by name."
        )
    chains, seed = check_count("chains", chains), check_count("seed", seed, 0)
    draws = None if draws is None else check_count("draws", draws, 8)
    transitions = read_for_fitting(data, dt, times)
    check_likelihood(likelihood, transitions)
    with jax.enable_x64(True):
        return _finished(sample(model, transitions, likelihood, chains, draws, seed, progress))


def from_numpyro(bound: BoundModel, mcmc: MCMC) -> Fit:
    """The fit given by a finished NumPyro run of `bound = model.bind(data)`."""
    with jax.enable_x64(True):
        return _finished(read_mcmc(bound, mcmc))
