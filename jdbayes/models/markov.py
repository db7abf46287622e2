"""What the models in discrete time share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.arguments import check_count
from jdbayes.limits import MOST_LAGS
from jdbayes.markov import Kernel
from jdbayes.models.base import Model, hashable
from jdbayes.observations import Transitions, read_for_fitting, read_like
from jdbayes.observations.lags import with_lags
from jdbayes.observations.reading import FEWEST_TRANSITIONS
from jdbayes.posterior.exact_plan import prepare_exact
from jdbayes.posterior.plan import Plan
from jdbayes.posterior.target import Target
from jdbayes.priors import sites
from jdbayes.priors.lag_frame import LagFrame, measure_lags


@dataclass(frozen=True, kw_only=True)
class MarkovModel(Model):
    """A prior over the density of the next value of a scalar series, given the last `order`.

    `bounds` cuts every kernel to an interval. `scale` is the rough sd of a one-step surprise and
    `domain` the range of the states; with both, the prior does not depend on the data.
    """

    has_hole: ClassVar[bool] = False

    order: int = 1
    bounds: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("order", self.order, 1, MOST_LAGS)
        if self.edge or self.levels or self.stationary_start:
            raise ValueError("edge, levels and stationary_start are for models in continuous time.")
        object.__setattr__(self, "bounds", bounds := hashable(self.bounds))
        if bounds is not None and not (
            np.shape(bounds) == (2,) and 0 < np.diff(bounds)[0] < np.inf
        ):
            raise ValueError(f"bounds must be finite (low, high) or None, not {bounds!r}.")

    def read(self, data: Any, likelihood: str, *options: Any) -> Transitions:
        if likelihood != "auto":
            raise ValueError("A Markov model's likelihood is exact. Leave out likelihood=.")
        return with_lags(read_for_fitting(data, *options), self.order, FEWEST_TRANSITIONS)

    def read_like(self, fitted: Transitions, data: Any, dt: Any, times: Any) -> Transitions:
        new = read_like(fitted, data, dt, times)
        if not np.isclose(new.dt, fitted.dt):
            raise ValueError(
                f"The fit takes steps of {fitted.dt:g}, and these are {new.dt:g} long."
            )
        return with_lags(new, self.order)

    def check_data(self, data: Transitions) -> None:
        (low, high), seen = self.bounds or (-np.inf, np.inf), np.append(data.states, data.y)
        if len(outside := seen[(seen < (0 if self.positive else low)) | (seen > high)]):
            wanted = "values that are not negative" if self.positive else f"values in {self.bounds}"
            raise ValueError(f"This model takes {wanted}, but {data.name} holds {outside[0]:g}.")

    def measure(self, data: Transitions) -> LagFrame:
        return measure_lags(data, self.scale, self.domain)

    @property
    def grows(self) -> bool:
        """Whether the number of its components is left to the data."""
        return False

    def plan(
        self, transitions: Transitions, begun: Callable[[Target], object] = id, frame: Any = None
    ) -> Plan:
        self.check_data(transitions)
        grow = self.grows and frame is None
        return prepare_exact(self, frame or self.measure(transitions), transitions, grow)

    def prior(self, frame: Any) -> Kernel:
        raise NotImplementedError


def kernel_sds(name: str, frame: LagFrame, shape: tuple[int, ...] = ()) -> Array:
    """Log-normal, and somewhat under the noise of a linear autoregression."""
    logs = sites.normal(name, np.full(shape, -0.5), 1.2, "kernels")
    return frame.noise * jnp.exp(logs)
