"""The default model: nothing about drift, noise or jumps is given a formula."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from jdbayes.dynamics import Dynamics, Scaled, is_function
from jdbayes.models.base import Model, hashable
from jdbayes.priors import AnyFrame, StickBreakingMixture, WaveletDrift, WaveletFactor, sites
from jdbayes.priors.formula import Formula, parameter
from jdbayes.priors.kernels import LOG_COUNT
from jdbayes.priors.vector_frame import VectorFrame
from jdbayes.priors.wavelets import Curve

CONSTANT = "constant"


def _is_learned(part: Any) -> bool:
    return isinstance(part, WaveletFactor | str)


def given(name: str, part: Any) -> Any:
    """A known constant or function, or one whose parameters have the user's priors."""
    if isinstance(part, Formula):
        return part.curve(name)
    return part if is_function(part) else parameter(f"{name}_value", part)


def drift_of(part: Any, frame: AnyFrame) -> Any:
    if isinstance(part, WaveletDrift):
        return part("drift", frame)
    if isinstance(part, str):
        level = sites.normal("drift_level", np.zeros(np.shape(frame.centre)), 3.0)
        return frame.change / frame.dt * level
    return given("drift", 0.0 if part is None else part)


def _log_factor(name: str, part: Any, frame: AnyFrame) -> Curve:
    if isinstance(part, WaveletFactor):
        return part.log_factor(name, frame, is_size=name != "jump_rate")
    factor = 1.0 if part is None or isinstance(part, str) else given(name, part)
    return lambda x: jnp.log(factor(x) if callable(factor) else factor)


def _diffusion_root(frame: VectorFrame) -> Array:
    """Any lower triangular root, as the pilot's times one near the identity."""
    d = len(frame.centre)
    rows, columns = np.tril_indices(d, -1)
    diagonal = jnp.exp(sites.normal("sigma_log_level", np.zeros(d), 0.7))
    shears = sites.normal("sigma_shears", np.zeros(len(rows)), 0.5)
    near_identity = jnp.diag(diagonal).at[rows, columns].set(shears)
    return jnp.matmul(frame.pilot, near_identity) / jnp.sqrt(frame.dt)


@dataclass(frozen=True)
class JumpDiffusion(Model):
    drift: Any
    sigma: Any
    rate: Any
    sizes: Any
    jump_scale: Any

    def prior(self, frame: AnyFrame) -> Dynamics:
        jumps = () if self.sizes is None else self._jumps(frame)
        return Dynamics(drift_of(self.drift, frame), self._sigma(frame), *jumps)

    def _sigma(self, frame: AnyFrame) -> Any:
        if not _is_learned(self.sigma):
            return given("sigma", self.sigma)
        log_factor = _log_factor("sigma", self.sigma, frame)
        if isinstance(frame, VectorFrame):
            return Scaled(_diffusion_root(frame), lambda x: jnp.exp(log_factor(x)))
        level = sites.normal("sigma_log_level", 0.0, 0.7)
        return lambda x: frame.step / jnp.sqrt(frame.dt) * jnp.exp(level + log_factor(x))

    def _jumps(self, frame: AnyFrame) -> tuple[Any, Any]:
        log_count, law, most = None, self.sizes, math.inf
        if isinstance(self.sizes, StickBreakingMixture):
            log_scale = _log_factor("jump_scale", self.jump_scale, frame)
            log_count, law = self.sizes("jump", frame, lambda x: jnp.exp(log_scale(x)))
            most = self.sizes.most_per_step
        if not _is_learned(self.rate):
            return given("jump_rate", self.rate), law
        if log_count is None:
            log_count = sites.normal("jump_log_count", LOG_COUNT.loc, LOG_COUNT.scale)
        log_factor = _log_factor("jump_rate", self.rate, frame)

        def rate(x: Array) -> Array:
            count = jnp.exp(log_count + log_factor(x))
            return count * jax.lax.rsqrt(jnp.sqrt(1 + (count / most) ** 4)) / frame.dt

        return rate, law


def check_part(name: str, part: Any, prior: type, least: float) -> None:
    if isinstance(part, Real):
        valid = math.isfinite(part) and float(part) > least
    elif isinstance(part, tuple):
        values = np.asarray(part, float)
        valid = bool(np.isfinite(values).all())
        if values.ndim == 2:
            valid = valid and np.linalg.matrix_rank(values) == max(values.shape)
        else:
            valid = valid and bool((values > least).all())
    elif isinstance(part, str):
        valid = part == CONSTANT
    elif isinstance(part, dist.Distribution):
        valid = len(part.shape()) < 2 and not part.is_discrete
        valid = valid and (least < 0 or not np.any(part.support(np.full(part.shape(), -1e-9))))
    elif isinstance(part, WaveletDrift | WaveletFactor | StickBreakingMixture):
        valid = isinstance(part, prior)
    else:
        valid = callable(part) or isinstance(part, Formula)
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
    jump_scale: Any = WaveletFactor(amplitude=0.01, most=0.08, scalar_only=True),
    scale: Any = None,
    domain: Any = None,
    edge: float | None = None,
    levels: int | None = None,
    stationary_start: bool = False,
) -> JumpDiffusion:
    """dX = drift(X) dt + sigma(X) dW + jumps, with every part learned from the data.

    Each of `drift`, `sigma`, `rate` and `jump_scale` may instead be "constant" (unknown), a NumPyro
    prior on that constant, a known number, a known JAX function of one state, or a
    `jd.priors.Formula`, all in the data's units. `sizes` may be a known NumPyro distribution, which
    is then taken as it is, with no hole and no `jump_scale`. `drift=None` removes the drift;
    `rate=None` or `sizes=None`, the jumps. In several dimensions a known drift may be a vector and
    a known sigma a matrix, and `sigma="constant"` is a full unknown matrix. There `jump_scale` is
    constant by default, because it scales the hole too, and small jumps can then stand in for
    diffusion.

    Args:
        scale: The typical change over one step without a jump. Measured from the data by default.
        domain: The states over which curves are learned. By default, those of the data. With both
            `scale` and `domain`, the prior does not depend on the data. Each may be given for
            each coordinate.
        edge: The norm below which jumps count as diffusion. By default, twice the local `scale`;
            in d dimensions, an ellipsoid 1 + sqrt(d) steps of the noise from the origin.
        levels: The wavelet levels of the drift. Chosen and checked by default.
        stationary_start: Whether each path's first point is a draw from the stationary law.
    """
    drift, sigma, rate, jump_scale = map(hashable, (drift, sigma, rate, jump_scale))
    if rate is None or (isinstance(rate, Real) and rate == 0):
        rate, sizes = CONSTANT, None
    check_part("drift", 0.0 if drift is None else drift, WaveletDrift, -math.inf)
    check_part("sigma", sigma, WaveletFactor, 0.0)
    check_part("rate", rate, WaveletFactor, 0.0)
    check_part("jump_scale", 1.0 if jump_scale is None else jump_scale, WaveletFactor, 0.0)
    known_law = isinstance(sizes, dist.Distribution) and not sizes.is_discrete
    if not (sizes is None or isinstance(sizes, StickBreakingMixture) or known_law):
        raise ValueError(
            "sizes must be a StickBreakingMixture, a continuous NumPyro distribution or None, "
            f"not {sizes!r}."
        )
    scales = {"scale": scale, "domain": domain, "edge": edge, "levels": levels}
    return JumpDiffusion(
        drift, sigma, rate, sizes, jump_scale, stationary_start=stationary_start, **scales
    )


def diffusion(**options: Any) -> JumpDiffusion:
    """dX = drift(X) dt + sigma(X) dW, with both learned. It takes `jump_diffusion`'s keywords."""
    return jump_diffusion(rate=None, **options)
