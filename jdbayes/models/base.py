"""What every model has: the scales its prior is stated in, and a plain NumPyro form."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import jax
import numpy as np

from jdbayes.arguments import check_count
from jdbayes.dynamics import Dynamics
from jdbayes.likelihoods.skeleton import SummedSkeleton
from jdbayes.limits import MOST_IMPUTED, check_size
from jdbayes.markov import Kernel
from jdbayes.models.bound import BoundModel
from jdbayes.observations import Transitions, read_for_fitting, read_like
from jdbayes.posterior.plan import Likelihood, Plan
from jdbayes.posterior.prepare import MOST_LEVELS, prepare
from jdbayes.posterior.target import Target
from jdbayes.priors.frame import measure
from jdbayes.priors.vector_frame import measure_vectors


def _check_likelihood(likelihood: str, transitions: Transitions) -> None:
    if likelihood not in ("auto", "grid", "skeleton"):
        raise ValueError(f"likelihood must be 'auto', 'grid' or 'skeleton', not {likelihood!r}.")
    if likelihood == "grid" and transitions.dimension > 1:
        raise ValueError(
            f"The grid is for scalar series, and this one has {transitions.dimension} coordinates. "
            "Leave likelihood= out to use the skeleton."
        )
    if likelihood == "skeleton" or transitions.dimension > 1:
        advice = "Keep every k-th row, or fit a shorter stretch."
        check_size("The values whose paths are imputed", transitions.x.size, MOST_IMPUTED, advice)


def hashable(value: Any) -> Any:
    """An array of numbers as nested tuples, so that equal models are equal. Anything else as is."""
    if isinstance(value, list | tuple | np.ndarray | jax.Array):
        return tuple(map(hashable, value)) if np.ndim(value) else float(np.asarray(value))
    return value


@dataclass(frozen=True, kw_only=True)
class Model:
    """A prior over processes. Equal models share compiled code."""

    has_formula: ClassVar[bool] = False
    has_hole: ClassVar[bool] = True
    positive: ClassVar[bool] = False

    scale: Any = None
    domain: Any = None
    edge: float | None = None
    levels: int | None = None
    stationary_start: bool = False

    def __post_init__(self) -> None:
        for name, most_axes in (("scale", 1), ("edge", 0)):
            object.__setattr__(self, name, value := hashable(getattr(self, name)))
            positive = all(isinstance(v, Real) and 0 < float(v) < np.inf for v in np.ravel(value))
            if value is not None and (not positive or np.ndim(value) > most_axes):
                raise ValueError(f"{name} must be a positive number or None, not {value!r}.")
        if self.domain is not None:
            ends = np.asarray(self.domain, float)
            paired = ends.ndim in (1, 2) and ends.shape[-1] == 2
            if not (paired and np.isfinite(ends).all() and (np.diff(ends) > 0).all()):
                raise ValueError(f"domain must be finite (low, high) or None, not {self.domain!r}.")
            object.__setattr__(self, "domain", hashable(ends))
        if self.levels is not None:
            check_count("levels", self.levels, 2, MOST_LEVELS)

    def read(self, data: Any, likelihood: str, *options: Any) -> Transitions:
        """The user's series, given `jd.fit`'s options from `dt` to `tick`."""
        _check_likelihood(likelihood, transitions := read_for_fitting(data, *options))
        return transitions

    def read_like(self, fitted: Transitions, data: Any, dt: Any, times: Any) -> Transitions:
        return read_like(fitted, data, dt, times)

    def prior(self, frame: Any) -> Dynamics | Kernel:
        """Draw the NumPyro sites, and return the process that they define."""
        raise NotImplementedError

    def check_data(self, data: Transitions) -> None:
        """Raise if the model cannot hold such a series."""

    def measure(self, data: Transitions) -> Any:
        """The frame that the prior is stated in."""
        frame_of = measure if data.dimension == 1 else measure_vectors
        return frame_of(data, self.scale, self.domain, self.edge, self.levels)

    def plan(
        self, transitions: Transitions, begun: Callable[[Target], object] = id, frame: Any = None
    ) -> Plan:
        """Prepare the posterior, in the `frame` of an earlier fit if there is one.

        `begun` is told of the first target, to compile ahead.
        """
        self.check_data(data := transitions.informative)
        deepen = self.levels is None and frame is None
        return prepare(self, frame or self.measure(data), data, deepen, begun)

    @jax.enable_x64(True)
    def bind(
        self,
        data: Any,
        dt: float | None = None,
        times: Any = None,
        likelihood: Likelihood = "auto",
        *,
        time_unit: str | None = None,
        transform: Any = None,
        tick: Any = None,
    ) -> BoundModel:
        """A plain NumPyro model of no arguments, for `MCMC`, `Predictive` or `SVI`.

        It reads the data as `jd.fit` does, and must run in float64. `jd.from_numpyro` turns
        an MCMC run of it into a fit.
        """
        transitions = self.read(data, likelihood, dt, times, time_unit, transform, tick)
        if not (plan := self.plan(transitions)).space.whitening.free.all():
            raise ValueError("A net prior has no gradient, so only jd.fit can sample it.")
        return BoundModel(transitions, *next(plan.attempts(likelihood, SummedSkeleton)))
