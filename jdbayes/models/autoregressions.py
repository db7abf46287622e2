"""Markov models with one normal kernel."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpyro
from jax import Array

from jdbayes.markov import Kernel, Mixture
from jdbayes.models.classical import check_prior
from jdbayes.models.markov import MarkovModel, kernel_sds
from jdbayes.priors import sites
from jdbayes.priors.bounded import BoundedPrior, Signature
from jdbayes.priors.formula import parameter
from jdbayes.priors.lag_frame import LagFrame
from jdbayes.priors.lagged import LagCurves, autoregression


def _sigma(prior: Any, frame: LagFrame) -> Array:
    if prior is not None:
        return parameter("sigma", prior)
    return numpyro.deterministic("sigma", jnp.hypot(frame.floor, kernel_sds("log_sigma", frame)))


def _stationary_law(theta: Array, intercept: Array, sigma: Array) -> Mixture:
    """It is NaN unless the autoregression is stable."""
    power = jnp.eye(len(theta), k=-1).at[0].set(theta)
    variance = jnp.zeros_like(power).at[0, 0].set(sigma**2)
    for _ in range(24):
        variance, power = variance + power @ variance @ power.T, power @ power
    sd = jnp.where(jnp.abs(power).max() < 1e-6, jnp.sqrt(variance[0, 0]), jnp.nan)
    return Mixture.single(intercept / (1 - theta.sum()), sd, None)


@dataclass(frozen=True, kw_only=True)
class Autoregression(MarkovModel):
    """y = intercept + theta x + sigma * (standard normal), which need not be stationary.

    Each parameter is a NumPyro prior, a known number, or None for a weak prior. That of theta is
    standard normal, and with `order` it has an entry for each lag.
    """

    has_formula: ClassVar[bool] = True

    theta: Any = None
    intercept: Any = None
    sigma: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("theta", "intercept", "sigma"):
            check_prior(name, getattr(self, name), False)
        if self.order > 1 and self.theta is not None:
            raise ValueError("With several lags, leave theta to its default prior.")

    def prior(self, frame: LagFrame) -> Kernel:
        if self.theta is None:
            theta = autoregression("theta", frame)
            numpyro.deterministic("theta", theta.squeeze())
        else:
            theta = parameter("theta", self.theta)[None]
        if self.intercept is None:
            shift = frame.noise * sites.normal("shift", 0.0, 3.0)
            intercept = numpyro.deterministic("intercept", shift + frame.centre * (1 - theta.sum()))
        else:
            intercept = parameter("intercept", self.intercept)
        sigma = _sigma(self.sigma, frame)
        return Kernel(
            lambda *lags: Mixture.single(intercept + theta @ jnp.stack(lags), sigma, self.bounds),
            self.order,
            stationary=None if self.bounds else _stationary_law(theta, intercept, sigma),
        )


def bounded_mean(curves: LagCurves, frame: LagFrame) -> Any:
    """A line plus curves of values (lag, state), which is constant beyond the domain."""
    slopes, bend = autoregression("mean_slope", frame), curves("mean", frame, with_line=False)

    def mean(lags: Array) -> Array:
        line = slopes @ (jnp.clip(lags, frame.low, frame.high) - frame.centre)
        return frame.centre + line + frame.noise * bend(lags)

    return mean


@dataclass(frozen=True, kw_only=True)
class NonlinearAutoregression(MarkovModel):
    """y = mean(x) + sigma * (standard normal), for a bounded mean.

    `mean` is a `LagCurves`, in the data's own scales; or a `UniformWavelets` or a `Net`, in their
    units, with all the lags as its arguments.
    """

    mean: Any = LagCurves()
    sigma: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_prior("sigma", self.sigma, False)
        if not isinstance(self.mean, LagCurves | BoundedPrior):
            raise TypeError(f"mean must be a LagCurves, UniformWavelets or Net, not {self.mean!r}.")

    def _mean(self, frame: LagFrame) -> Any:
        if isinstance(self.mean, LagCurves):
            curve, shift = bounded_mean(self.mean, frame), sites.normal("shift", 0.0, 3.0)
            return lambda lags: curve(lags) + frame.noise * shift
        inside, project = self.mean.draw("mean", Signature(self.order, 1))
        return lambda lags: jnp.vectorize(lambda x: inside(project(x))[0], signature="(p)->()")(
            lags.T
        )

    def prior(self, frame: LagFrame) -> Kernel:
        mean, sigma = self._mean(frame), _sigma(self.sigma, frame)
        return Kernel(
            lambda *lags: Mixture.single(mean(jnp.stack(lags)), sigma, self.bounds), self.order
        )
