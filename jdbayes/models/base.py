"""What every model has: the scales its prior is stated in, and a plain NumPyro form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.flatten_util import ravel_pytree

from jdbayes.dynamics import Dynamics
from jdbayes.likelihoods.skeleton import SummedSkeleton
from jdbayes.observations import Transitions, check_count, read_for_fitting
from jdbayes.posterior.coordinates import Whitener
from jdbayes.posterior.plan import Plan
from jdbayes.posterior.prepare import MOST_LEVELS, first_target, prepare
from jdbayes.posterior.target import Target
from jdbayes.priors.frame import Frame, measure

type Likelihood = Literal["auto", "grid", "skeleton"]


def check_likelihood(likelihood: str) -> None:
    if likelihood not in ("auto", "grid", "skeleton"):
        raise ValueError(f"likelihood must be 'auto', 'grid' or 'skeleton', not {likelihood!r}.")


@dataclass(frozen=True, eq=False)
class BoundModel:
    """A NumPyro model of no arguments. Its sites are the prior's, whitened by a Laplace fit."""

    plan: Plan
    target: Target

    def __call__(self) -> None:
        if not jax.config.jax_enable_x64:
            raise RuntimeError(
                "This model needs float64. Run it inside `with jax.enable_x64(True):`, or call "
                "numpyro.enable_x64() first."
            )
        target = jax.tree.map(jax.numpy.asarray, self.target)
        whitener = Whitener(target.space.whitening)
        dynamics = whitener.prior(target.space.model, target.space.frame)
        if isinstance(target.likelihood, SummedSkeleton):
            innovations = dist.Normal().expand(target.likelihood.noise.shape).to_event(2)
            noise = numpyro.sample("innovations", innovations)
            target = replace(target, likelihood=replace(target.likelihood, noise=noise))
        numpyro.factor("data", target.log_likelihood(ravel_pytree(whitener.theta)[0], dynamics))


@dataclass(frozen=True, kw_only=True)
class Model:
    """A prior over processes. Equal models share compiled code."""

    scale: float | None = None
    domain: tuple[float, float] | None = None
    edge: float | None = None
    levels: int | None = None

    def __post_init__(self) -> None:
        for name, value in (("scale", self.scale), ("edge", self.edge)):
            if not (value is None or (isinstance(value, Real) and 0 < value < np.inf)):
                raise ValueError(f"{name} must be a positive number or None, not {value!r}.")
        if self.domain is not None:
            if (
                np.shape(self.domain) != (2,)
                or not -np.inf < self.domain[0] < self.domain[1] < np.inf
            ):
                raise ValueError(f"domain must be finite (low, high) or None, not {self.domain!r}.")
            object.__setattr__(self, "domain", tuple(map(float, self.domain)))
        if self.levels is not None and check_count("levels", self.levels, 2) > MOST_LEVELS:
            raise ValueError(f"levels must be at most {MOST_LEVELS}, not {self.levels}.")

    def prior(self, frame: Frame) -> Dynamics:
        """Draw the NumPyro sites, and return the process that they define."""
        raise NotImplementedError

    def plan(self, transitions: Transitions, begun: Callable[[Target], object] = id) -> Plan:
        """Prepare the posterior. `begun` is told of the first target, to compile ahead."""
        frame = measure(transitions, self.scale, self.domain, self.edge, self.levels)
        start = first_target(self, frame, transitions)
        begun(start)
        return prepare(start, transitions, deepen=self.levels is None)

    @jax.enable_x64(True)
    def bind(
        self, data: Any, dt: float | None = None, times: Any = None, likelihood: Likelihood = "auto"
    ) -> BoundModel:
        """A plain NumPyro model of no arguments, for `MCMC`, `Predictive` or `SVI`.

        It must run in float64. `jd.from_numpyro` turns an MCMC run of it into a fit.
        """
        check_likelihood(likelihood)
        plan = self.plan(read_for_fitting(data, dt, times))
        return BoundModel(
            plan, plan.skeleton(SummedSkeleton) if likelihood == "skeleton" else plan.target
        )
