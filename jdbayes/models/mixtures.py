"""Markov models whose next value is a mixture, with weights that depend on the last values."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from jdbayes.arguments import check_count, check_positive
from jdbayes.limits import MOST_RUNGS
from jdbayes.markov import Exponentials, Kernel, Mixture, Normals
from jdbayes.models.autoregressions import bounded_mean
from jdbayes.models.base import hashable
from jdbayes.models.markov import MarkovModel, kernel_sds
from jdbayes.observations import Transitions
from jdbayes.priors import sites
from jdbayes.priors.lag_frame import LagFrame
from jdbayes.priors.lagged import LagCurves, lag_coefficients
from jdbayes.priors.sticks import draw_log_weights


def _of_used(frame: LagFrame, log_weights: Array) -> Array:
    return jnp.where(np.arange(frame.components)[:, None] < frame.used, log_weights, -1e300)


@dataclass(frozen=True, kw_only=True)
class MixtureModel(MarkovModel):
    """The number of `components` is chosen by the evidence unless it is given."""

    components: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.components is not None:
            check_count("components", self.components, 1, 2 * MOST_RUNGS)

    @property
    def grows(self) -> bool:
        return self.components is None

    def measure(self, data: Transitions) -> LagFrame:
        return super().measure(data).with_components(self.components or 1, self.components or 1)

    def fixed_normals(self, frame: LagFrame) -> Normals:
        """Kernels that do not move with the state, and start at its quantiles."""
        start = (frame.quantiles - frame.centre) / frame.spread
        atoms = sites.normal("atoms", np.zeros(frame.components), 1.5, "kernels", lead=start)
        sd = jnp.hypot(frame.floor, kernel_sds("log_sds", frame, atoms.shape))
        return Normals(frame.centre + frame.spread * atoms[:, None], sd[:, None], self.bounds)


@dataclass(frozen=True, kw_only=True)
class SoftmaxMixture(MixtureModel):
    """Fixed normal kernels, with weights in proportion to exp(intercept + slope * x)."""

    def prior(self, frame: LagFrame) -> Kernel:
        kernels, count = self.fixed_normals(frame), frame.components
        # A persistent series needs its weights to turn sharply with the state.
        sharpness, start = (frame.spread / frame.noise) ** 2, frame.scores
        slopes = lag_coefficients("slopes", 2.0, frame.slopes[:, None] * start)
        lead = -((frame.slopes.sum() * start) ** 2) / 2
        intercepts = sites.normal("intercepts", np.zeros(count), 2.0, "kernels", lead=lead)

        def law(*lags: Array) -> Mixture:
            logits = intercepts[:, None] + slopes.T @ (
                (jnp.stack(lags) - frame.centre) / frame.spread
            )
            return Mixture(_of_used(frame, sharpness * logits), kernels)

        return Kernel(law, self.order)


@dataclass(frozen=True, kw_only=True)
class StickBreakingModel(MixtureModel):
    concentration: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("concentration", self.concentration)

    def log_weights(self, frame: LagFrame) -> Array:
        return draw_log_weights("breaks", self.concentration, frame.components, frame.used)[:, None]


@dataclass(frozen=True, kw_only=True)
class StationaryMixture(StickBreakingModel):
    """Mena and Walker's model: each normal kernel's weight is multiplied by its density at x.

    The process is reversible, and the plain mixture is its stationary density. With `order`, the
    densities at earlier lags count too, each to a power between 0 and 1 that shrinks toward 0.
    """

    def kernels(self, frame: LagFrame) -> Any:
        return self.fixed_normals(frame)

    def prior(self, frame: LagFrame) -> Kernel:
        mixture = Mixture(self.log_weights(frame), self.kernels(frame))
        powers = sites.uniform("lag_powers", (self.order - 1,)) ** 3 if self.order > 1 else ()

        def law(*lags: Array) -> Mixture:
            after = mixture
            for x, power in zip(lags, (1.0, *powers), strict=True):
                after = after.given(self.inside(x), power)
            return after._replace(log_weight=_of_used(frame, after.log_weight))

        return Kernel(law, self.order, stationary=mixture if self.order == 1 else None)

    def inside(self, x: Array) -> Array:
        """No kernel has weight at a state beyond the bounds, so it counts as at them."""
        return jnp.clip(x, *(self.bounds or (0.0 if self.positive else None, None)))


@dataclass(frozen=True, kw_only=True)
class ExponentialMixture(StationaryMixture):
    """Mena and Walker's model with exponential kernels, for values that are not negative.

    Their rates are log-uniform between `rates`; by default, from one over twice the largest value
    to 50 over the median.
    """

    positive: ClassVar[bool] = True

    rates: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "rates", rates := hashable(self.rates))
        if rates is not None and not (np.shape(rates) == (2,) and 0 < rates[0] < rates[1] < np.inf):
            raise ValueError(f"rates must be positive (least, greatest) or None, not {rates!r}.")
        if self.bounds is not None:
            raise ValueError("Exponential kernels take no bounds. Use stationary_mixture.")

    def kernels(self, frame: LagFrame) -> Exponentials:
        usual = 0.5 / frame.high, 50 / jnp.maximum(frame.centre, frame.spread / 100)
        low, high = jnp.log(jnp.array(self.rates or usual))
        means = (frame.quantiles + frame.typical.mean() / frame.used) / (1 + 1 / frame.used)
        start = ndtri(jnp.clip((-jnp.log(means) - low) / (high - low), 0.05, 0.95))
        share = sites.uniform("log_rates", (frame.components,), "kernels", lead=start)
        return Exponentials(jnp.exp(low + (high - low) * share)[:, None])


@dataclass(frozen=True, kw_only=True)
class DependentMixture(StickBreakingModel):
    """The general-purpose model: a stick-breaking mixture of normals that all follow the state.

    The kernels share a nonlinear `mean` and a `log_sd`. Each adds its own offset and slope to the
    mean, has its own width, and has its weight multiplied by the exponential of a quadratic.
    """

    mean: LagCurves = LagCurves()
    log_sd: LagCurves = LagCurves(amplitude=0.02, most=0.5, smoothness=1.5, levels=3)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.mean, LagCurves) and isinstance(self.log_sd, LagCurves)):
            raise TypeError("mean and log_sd must each be a jd.priors.LagCurves.")

    def prior(self, frame: LagFrame) -> Kernel:
        mean, log_sd = bounded_mean(self.mean, frame), self.log_sd("log_sd", frame, with_line=True)
        log_weights, each = self.log_weights(frame), (frame.components,)
        atoms = sites.normal("atoms", np.zeros(each), 1.5, "kernels", lead=frame.scores)
        sds, flat = kernel_sds("log_sds", frame, each), np.zeros((self.order, *each))
        slopes, tilts, bends = (
            lag_coefficients(name, sd, flat).T
            for name, sd in (("slopes", 0.5), ("tilts", 3.0), ("bends", 1.5))
        )

        def law(*values: Array) -> Mixture:
            lags = jnp.stack(values)
            warped = 1.5 * frame.warped(frame.position(lags))
            means = mean(lags) + frame.noise * (atoms[:, None] + slopes @ warped)
            sd = jnp.sqrt(frame.floor**2 + (sds[:, None] * jnp.exp(log_sd(lags))) ** 2)
            logits = log_weights + tilts @ warped + bends @ (warped**2 - 1) / 2
            return Mixture(logits, Normals(means, sd, self.bounds))

        return Kernel(law, self.order)
