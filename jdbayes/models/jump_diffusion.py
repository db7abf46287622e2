"""The default model: nothing about drift, noise or jumps is given a formula."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from jdbayes.dynamics import Dynamics, NormalMixture
from jdbayes.models.base import Model
from jdbayes.priors import StickBreakingMixture, WaveletDrift, WaveletFactor, sites
from jdbayes.priors.frame import Frame
from jdbayes.priors.kernels import LOG_COUNT
from jdbayes.priors.wavelets import Curve

CONSTANT = "constant"


def _is_learned(part: Any) -> bool:
    return isinstance(part, WaveletFactor | str)


def _given(name: str, part: Any) -> Curve:
    """A known number or function, or an unknown constant with the user's prior."""
    if isinstance(part, dist.Distribution):
        part = numpyro.deterministic(f"{name}_value", numpyro.sample(f"{name}_constant", part))
    return part if callable(part) else lambda x: jnp.asarray(part, float)


def _log_factor(name: str, part: Any, frame: Frame) -> Curve:
    if isinstance(part, WaveletFactor):
        return part.log_factor(name, frame)
    if part is None or isinstance(part, str):
        return jnp.zeros_like
    factor = _given(name, part)
    return lambda x: jnp.log(factor(x))


@dataclass(frozen=True)
class JumpDiffusion(Model):
    drift: Any
    sigma: Any
    rate: Any
    sizes: Any
    jump_scale: Any

    def prior(self, frame: Frame) -> Dynamics:
        drift, sigma = self._drift(frame), self._sigma(frame)
        if self.sizes is None:
            return Dynamics(drift, sigma)
        return Dynamics(drift, sigma, *self._jumps(frame))

    def _drift(self, frame: Frame) -> Curve:
        if isinstance(self.drift, WaveletDrift):
            return self.drift("drift", frame)
        if isinstance(self.drift, str):
            return _given("drift", frame.change / frame.dt * sites.normal("drift_level", 0.0, 3.0))
        return _given("drift", 0.0 if self.drift is None else self.drift)

    def _sigma(self, frame: Frame) -> Curve:
        if not _is_learned(self.sigma):
            return _given("sigma", self.sigma)
        level = sites.normal("sigma_log_level", 0.0, 0.7)
        log_factor = _log_factor("sigma", self.sigma, frame)
        return lambda x: frame.step / jnp.sqrt(frame.dt) * jnp.exp(level + log_factor(x))

    def _jumps(self, frame: Frame) -> tuple[Curve, Any]:
        log_count, law, most = None, self.sizes, math.inf
        if isinstance(self.sizes, StickBreakingMixture):
            log_count, sizes = self.sizes("jump", frame)
            log_scale, most = (
                _log_factor("jump_scale", self.jump_scale, frame),
                self.sizes.most_per_step,
            )

            def law(x: Array) -> NormalMixture:
                return sizes(x, jnp.exp(log_scale(x)))

        if not _is_learned(self.rate):
            return _given("jump_rate", self.rate), law
        if log_count is None:
            log_count = sites.normal("jump_log_count", LOG_COUNT.loc, LOG_COUNT.scale)
        log_factor = _log_factor("jump_rate", self.rate, frame)

        def rate(x: Array) -> Array:
            count = jnp.exp(log_count + log_factor(x))
            return count * jax.lax.rsqrt(jnp.sqrt(1 + (count / most) ** 4)) / frame.dt

        return rate, law


def _check_part(name: str, part: Any, prior: type, least: float) -> None:
    if isinstance(part, Real):
        valid = math.isfinite(part) and float(part) > least
    elif isinstance(part, str):
        valid = part == CONSTANT
    elif isinstance(part, dist.Distribution):
        valid = part.shape() == () and not part.is_discrete
        valid = valid and (least < 0 or not part.support(-1e-9))
    elif isinstance(part, WaveletDrift | WaveletFactor | StickBreakingMixture):
        valid = isinstance(part, prior)
    else:
        valid = callable(part)
    if not valid:
        kind = "number" if least < 0 else "positive number"
        raise ValueError(
            f"{name} must be a {prior.__name__}, 'constant', a {kind}, a NumPyro prior on a "
            f"{kind} or a function of the state, not {part!r}."
        )


def jump_diffusion(
    *,
    drift: Any = WaveletDrift(),
    sigma: Any = WaveletFactor(amplitude=0.01, most=0.08, coarser=1),
    rate: Any = WaveletFactor(),
    sizes: Any = StickBreakingMixture(),
    jump_scale: Any = WaveletFactor(amplitude=0.01, most=0.08),
    scale: float | None = None,
    domain: tuple[float, float] | None = None,
    edge: float | None = None,
    levels: int | None = None,
) -> JumpDiffusion:
    """dX = drift(X) dt + sigma(X) dW + jumps, with every part learned from the data.

    Each of `drift`, `sigma`, `rate` and `jump_scale` may instead be "constant" (unknown), a NumPyro
    prior on that constant, a known number, or a known JAX function of one state, all in the
    data's units. `sizes` may be a known NumPyro distribution, which is then taken as it is, with
    no hole and no `jump_scale`. `drift=None` removes the drift; `rate=None` or `sizes=None`, the
    jumps.

    Args:
        scale: The typical change over one step without a jump. Measured from the data by default.
        domain: The states over which curves are learned. By default, those of the data. With both
            `scale` and `domain`, the prior does not depend on the data.
        edge: The size below which jumps count as diffusion. By default, twice the local `scale`.
        levels: The wavelet levels of the drift. Chosen and checked by default.
    """
    if rate is None or (isinstance(rate, Real) and rate == 0):
        rate, sizes = CONSTANT, None
    _check_part("drift", 0.0 if drift is None else drift, WaveletDrift, -math.inf)
    _check_part("sigma", sigma, WaveletFactor, 0.0)
    _check_part("rate", rate, WaveletFactor, 0.0)
    _check_part("jump_scale", 1.0 if jump_scale is None else jump_scale, WaveletFactor, 0.0)
    known_law = isinstance(sizes, dist.Distribution) and not (sizes.shape() or sizes.is_discrete)
    if not (sizes is None or isinstance(sizes, StickBreakingMixture) or known_law):
        raise ValueError(
            "sizes must be a StickBreakingMixture, a continuous NumPyro distribution or None, "
            f"not {sizes!r}."
        )
    return JumpDiffusion(
        drift, sigma, rate, sizes, jump_scale, scale=scale, domain=domain, edge=edge, levels=levels
    )
