"""Truncated wavelet series with learned amplitude, for the drift and for positive factors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import jax.numpy as jnp
import numpy as np
import numpyro
import pywt
from jax import Array

from jdbayes.numerics import Floats
from jdbayes.priors import sites
from jdbayes.priors.frame import Frame
from jdbayes.priors.spline import control_positions, spline

type Curve = Callable[[Array], Array]

# The level whose coefficients the amplitude measures: the data say most about these.
PIVOT = 2


@cache
def wavelet_basis(levels: int, family: str) -> tuple[Floats, Floats]:
    """Spline control values (control, wavelet) of the first levels, and each wavelet's level.

    The wavelets are periodic on an interval a third longer than the domain, so its ends are free.
    """
    resolution = max(levels + 1, 5)
    size, count = 2**resolution, 2**levels
    unit = np.eye(size)[1:count]
    pieces = np.split(unit, 2 ** np.arange(resolution), axis=1)
    level = np.floor(np.log2(np.arange(1, count)))
    values = pywt.waverec(pieces, family, mode="periodization") * np.sqrt(size / 2**level)[:, None]
    return values.T[size // 8 : -size // 8], level


def _amplitude(name: str, median: float, most: float = math.inf) -> Array:
    # The search starts high: a curve that is too free shows what it needs, a stiff one cannot.
    logged = sites.normal(f"{name}_log_amplitude", math.log(median), 1.5, "hyper", lead=1.5)
    return numpyro.deterministic(f"{name}_amplitude", 1 / (jnp.exp(-logged) + 1 / most))


@dataclass(frozen=True)
class WaveletDrift:
    """A line plus a wavelet series on the domain, and a Lipschitz, inward tail beyond it.

    Coefficients of level j are normal with sd amplitude * 2^(-smoothness (j - 2)). The amplitude is
    log-normal with median `amplitude`, in units of the pull that would hold the series within its
    spread. The smoothness exceeds 1, and is learned unless given. The series is weighted to grow
    linearly away from the centre, as drifts do.
    """

    amplitude: float = 0.3
    smoothness: float | None = None
    family: str = "sym6"

    def __call__(self, name: str, frame: Frame) -> Curve:
        basis, level = wavelet_basis(frame.levels, self.family)
        amplitude, smoothness = _amplitude(name, self.amplitude), self.smoothness
        if smoothness is None:
            excess = jnp.exp(sites.normal(f"{name}_log_excess_smoothness", 0.0, 0.5, "hyper"))
            smoothness = numpyro.deterministic(f"{name}_smoothness", 1 + excess)
        pull = frame.change**2 / frame.spread / frame.dt
        line = jnp.full(2, 3 * frame.spread / frame.change)
        weights = sites.coefficients(
            f"{name}_coefficients", [line, amplitude * 2 ** (-smoothness * (level - PIVOT))]
        )
        warped = frame.warped(control_positions(len(basis)))
        series = jnp.cosh(warped) * (basis @ weights[2:])
        controls = pull * (weights[0] + weights[1] * jnp.sinh(warped) + series)

        def drift(x: Array) -> Array:
            outside = x - jnp.clip(x, frame.low, frame.high)
            return spline(controls, frame.position(x)) - pull / frame.spread * outside

        return drift


@dataclass(frozen=True)
class WaveletFactor:
    """A positive factor that may vary with the state and shrinks to 1.

    Its log is a slope plus a wavelet series, with mean zero over the typical states. One amplitude,
    log-normal with median `amplitude` and levelling off at `most`, scales both. The ceiling keeps a
    few extreme observations from being explained by a wild curve where nothing else is seen. The
    series has `coarser` fewer levels than the drift's.
    """

    amplitude: float = 0.03
    most: float = 0.5
    smoothness: float = 1.5
    coarser: int = 2
    family: str = "sym6"

    def log_factor(self, name: str, frame: Frame) -> Curve:
        basis, level = wavelet_basis(max(frame.levels - self.coarser, 1), self.family)
        decay = np.r_[6.0, 2 ** (-self.smoothness * (np.maximum(level, 1) - PIVOT))]
        scales = _amplitude(name, self.amplitude, self.most) * decay
        weights = sites.coefficients(f"{name}_coefficients", [scales])
        controls = weights[0] * frame.warped(control_positions(len(basis))) + basis @ weights[1:]
        controls -= spline(controls, frame.position(frame.typical)).mean()
        return lambda x: spline(controls, frame.position(x))
