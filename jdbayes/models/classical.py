"""What the classical models share: named parameters, and weak priors in the data's own scales."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.models.base import Model
from jdbayes.observations import Transitions
from jdbayes.priors import AnyFrame, sites
from jdbayes.priors.formula import parameter
from jdbayes.priors.frame import Frame
from jdbayes.priors.kernels import LOG_COUNT

_UNBOUNDED = ("mu", "theta", "gamma", "jump_mean", "intercept")


def check_prior(name: str, prior: Any, positive: bool) -> None:
    outside = [] if name in _UNBOUNDED and not (positive and name == "theta") else [-1e-9]
    outside += [1 + 1e-9] * (name == "p_up")
    if isinstance(prior, dist.Distribution):
        valid = not (prior.shape() or prior.is_discrete or any(map(prior.support, outside)))
    else:
        bounds = 0 if outside else -np.inf, 1 if name == "p_up" else np.inf
        valid = prior is None or (isinstance(prior, Real) and bounds[0] < float(prior) < bounds[1])
    if not valid:
        kind = ("number", "positive number", "probability")[len(outside)]
        raise ValueError(f"{name} must be a {kind}, a NumPyro prior on one or None, not {prior!r}.")


@dataclass(frozen=True, kw_only=True)
class Classical(Model):
    """A scalar model with a formula. Each field is a parameter: a NumPyro prior in the data's
    units, a known number, or None for a weak prior about what the data's scales suggest."""

    has_formula: ClassVar[bool] = True
    has_hole: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in vars(self).keys() - Model.__dataclass_fields__.keys():
            check_prior(name, getattr(self, name), self.positive)

    def check_data(self, data: Transitions) -> None:
        if data.dimension > 1:
            raise ValueError(
                f"This model is for a scalar series, and data has {data.dimension} coordinates. "
                "Pass one column, or use jump_diffusion or diffusion."
            )
        if self.positive and (least := min(data.x.min(), data.y.min())) <= 0:
            raise ValueError(
                f"This model takes positive levels, but {data.name} goes down to {least:g}. Shift "
                "the series, set such values to NaN, or use ornstein_uhlenbeck."
            )

    def prior(self, frame: AnyFrame) -> Dynamics:
        assert isinstance(frame, Frame)
        return self.process(frame)

    def process(self, frame: Frame) -> Dynamics:
        raise NotImplementedError

    def _draw(self, name: str, from_standard: Callable[[Array], Array]) -> Array:
        if (given := getattr(self, name)) is not None:
            return parameter(name, given)
        return numpyro.deterministic(name, from_standard(sites.normal(f"{name}_site", 0.0, 1.0)))

    def normal(self, name: str, mean: Any, sd: Any) -> Array:
        return self._draw(name, lambda z: mean + sd * z)

    def log_normal(self, name: str, median: Any, log_sd: float) -> Array:
        return self._draw(name, lambda z: median * jnp.exp(log_sd * z))

    def uniform(self, name: str) -> Array:
        return self._draw(name, jax.scipy.special.ndtr)

    def pull(self, frame: Frame) -> tuple[Array, Array]:
        """kappa and theta."""
        # Exponential, and nearly flat about the pull that would hold the series within its spread.
        mean = 10 * (frame.change / frame.spread) ** 2 / frame.dt
        kappa = self._draw("kappa", lambda z: -mean * jax.scipy.special.log_ndtr(-z))
        if self.positive:
            return kappa, self.log_normal("theta", frame.centre, 1.5)
        return kappa, self.normal("theta", frame.centre, 3 * frame.spread)

    def noise(self, frame: Frame, shape_at_centre: Any = 1.0) -> Array:
        return self.log_normal("sigma", frame.step / jnp.sqrt(frame.dt) / shape_at_centre, 1.0)

    def trend(self, frame: Frame) -> Array:
        return self.normal("mu", 0.0, 3 * frame.change / frame.dt)

    def rate(self, frame: Frame) -> Array:
        return self.log_normal("jump_rate", np.exp(LOG_COUNT.loc) / frame.dt, 1.5)

    def normal_jumps(self, frame: Frame) -> tuple[Array, Array, Array]:
        """The rate, mean and sd."""
        size = 2 * frame.edge
        return (
            self.rate(frame),
            self.normal("jump_mean", 0, 2 * size),
            self.log_normal("jump_sd", size, 1.0),
        )
