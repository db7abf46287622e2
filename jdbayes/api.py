"""The ways to a fit."""

import os
from collections.abc import Sequence
from typing import Any, Literal

import jax
import xarray as xr
from numpyro.infer import MCMC

from jdbayes.arguments import check_count
from jdbayes.inference.approximate import Approximation, approximate
from jdbayes.inference.attempt import FEWEST_DRAWS
from jdbayes.inference.from_mcmc import read_mcmc
from jdbayes.inference.placement import Placement
from jdbayes.inference.run import Run
from jdbayes.inference.sampling import finished, sample
from jdbayes.limits import MOST_CHAINS
from jdbayes.models import BoundModel, Model, jump_diffusion
from jdbayes.posterior.plan import Likelihood
from jdbayes.results import storage
from jdbayes.results.diffusion_fit import DiffusionFit
from jdbayes.results.fit import Fit
from jdbayes.results.markov_fit import MarkovFit


def fit_of(run: Run) -> Fit:
    return MarkovFit(run) if run.transitions.discrete else DiffusionFit(run)


def fit(
    data: Any,
    model: Model | None = None,
    *,
    dt: float | None = None,
    times: Any = None,
    time_unit: str | None = None,
    transform: Any = None,
    tick: Any = None,
    likelihood: Likelihood = "auto",
    refine: bool = True,
    method: Literal["nuts"] | Approximation = "nuts",
    chains: int = 4,
    draws: int | None = None,
    seed: int = 0,
    progress: bool = True,
    devices: Sequence[Any] | None = None,
) -> Fit:
    """Sample the posterior of a model given a series.

    Ctrl-C stops the sampling, and returns the draws made so far if warm-up was over.

    Args:
        data: An array (n,) or (n, d); a pandas, xarray or polars series or table; or a list of
            them that are paths of one process. Missing values lengthen the step. For
            `markov_chain`, labels.
        model: By default, `jd.models.jump_diffusion()`.
        dt: The time between rows. Without it or `times`, it is read from the index, or is 1.
        times: The time of each row, or a list of such arrays for a list of paths.
        time_unit: What rates are per, if times are dates: "second", "minute", "hour", "day",
            "week", "month" or "year". For numeric times it is only a label.
        transform: "log", "logit" or "asinh", once or by column. The process is then that of the
            transformed series, and densities, scores and forecasts are in the data's units.
        tick: What the data were rounded to, or 0 if they are exact. Detected by default.
        likelihood: "grid" sums out a scalar path between observations, "skeleton" imputes any
            path, and "auto" takes the cheapest that passes the check of its resolution.
        refine: False keeps the first resolution, and leaves the verdict to say if it is too coarse.
        method: "laplace" and "svi" give a rough fit sooner, and say if it cannot be relied on.
        chains: How many chains to run, on all cores or together on a GPU.
        draws: Draws per chain. Without it, sampling goes on until R-hat is at most 1.01 and the
            effective sample size at least 400, or until there are 30,000 draws in all.
        seed: On a CPU, the same seed and data give the same draws.
        progress: Whether to show a progress bar.
        devices: JAX devices to share the chains between. Any to spare share out each chain's
            imputed intervals. If they belong to several processes, all must make the same call.
    """
    model = jump_diffusion() if model is None else model
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be built by calling a function in jd.models, but it is {model!r}. "
            "To give the time step, pass dt= by name."
        )
    if method not in ("nuts", "laplace", "svi"):
        raise ValueError(f"method must be 'nuts', 'laplace' or 'svi', not {method!r}.")
    if method != "nuts" and likelihood == "skeleton":
        raise ValueError("A rough fit imputes no skeleton. Leave out likelihood= or method=.")
    chains, seed = check_count("chains", chains, 1, MOST_CHAINS), check_count("seed", seed, 0)
    draws = None if draws is None else check_count("draws", draws, FEWEST_DRAWS)
    placement = Placement.of(chains, devices)
    transitions = model.read(data, likelihood, dt, times, time_unit, transform, tick)
    with jax.enable_x64(True):
        if method == "nuts":
            run = sample(model, transitions, likelihood, placement, draws, seed, progress, refine)
        else:
            run = approximate(model, transitions, method, chains, draws, seed)
    return fit_of(finished(run))


def from_numpyro(bound: BoundModel, mcmc: MCMC) -> Fit:
    """The fit given by a finished NumPyro run of `bound = model.bind(data)`."""
    with jax.enable_x64(True):
        return fit_of(finished(read_mcmc(bound, mcmc)))


def load(path: str | os.PathLike, model: Model | None = None) -> Fit:
    """A fit that `fit.save` wrote. If its model held your own functions, pass that model again."""
    run, groups = storage.load(path, model)
    loaded = fit_of(run)
    for name, group in groups.items():
        loaded.idata[name] = xr.DataTree(group)
    return loaded
