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

from jdbayes.arguments import check_ceiling, check_positive
from jdbayes.numerics import Floats
from jdbayes.priors import sites
from jdbayes.priors.frame import Frame
from jdbayes.priors.spline import control_positions, spline
from jdbayes.priors.tensor import PAIR_DEGREE, Pairs, factor_pieces, tensor_series
from jdbayes.priors.vector_frame import VectorFrame

type Curve = Callable[[Array], Array]

# The level whose coefficients the amplitude measures: the data say most about these.
PIVOT = 2
# By how many typical pulls the drift may turn outward beyond the data.
SLACK = 0.5
# With more, the fine detail that real series need would imply a wild drift away from the data.
TENSOR_SMOOTHNESS = 1.25


@cache
def wavelet_basis(levels: int, family: str, least_resolution: int = 5) -> tuple[Floats, Floats]:
    """Spline control values (control, wavelet) of the first levels, and each wavelet's level.

    The wavelets are periodic on an interval a third longer than the domain, so its ends are free.
    """
    resolution = max(levels + 1, least_resolution)
    size, count = 2**resolution, 2**levels
    unit = np.eye(size)[1:count]
    pieces = np.split(unit, 2 ** np.arange(resolution), axis=1)
    level = np.floor(np.log2(np.arange(1, count)))
    values = pywt.waverec(pieces, family, mode="periodization") * np.sqrt(size / 2**level)[:, None]
    return values.T[size // 8 : -size // 8], level


def learned_amplitude(
    name: str, median: float, most: float = math.inf, shape: tuple[int, ...] = ()
) -> Array:
    # The search starts high: a curve that is too free shows what it needs, a stiff one cannot.
    loc = np.full(shape, math.log(median))
    logged = sites.normal(f"{name}_log_amplitude", loc, 1.5, "hyper", lead=1.5)
    return numpyro.deterministic(f"{name}_amplitude", 1 / (jnp.exp(-logged) + 1 / most))


@dataclass(frozen=True)
class WaveletDrift:
    """A line plus a wavelet series on the domain, and a Lipschitz, inward tail beyond it.

    Coefficients of level j are normal with sd amplitude * 2^(-smoothness (j - 2)). The amplitude is
    log-normal with median `amplitude`, in units of the pull that would hold the series within its
    spread. The smoothness exceeds 1, and is learned unless given. The series is weighted to grow
    linearly away from the centre, as drifts do.

    In several dimensions each coordinate of the drift has its own amplitude, and the smoothness is
    1.25 unless given. Each has a series in every coordinate, and about `interactions` products of
    two, the coarsest first.
    """

    amplitude: float = 0.3
    smoothness: float | None = None
    family: str = "sym6"
    interactions: int = 120

    def __post_init__(self) -> None:
        check_positive("amplitude", self.amplitude)
        if self.smoothness is not None and not 1 < self.smoothness < math.inf:
            raise ValueError(f"smoothness must exceed 1 or be None, not {self.smoothness!r}.")

    def __call__(self, name: str, frame: Frame | VectorFrame) -> Curve:
        pull, line = frame.change**2 / frame.spread / frame.dt, 3 * frame.spread / frame.change
        if isinstance(frame, VectorFrame):
            inside = self._tensor(name, frame, pull, line)
        else:
            inside = self._curve(name, frame, pull, line)
        # Nothing is seen of these, so the bands go on widening beyond the data.
        tails = sites.normal(f"{name}_log_tails", np.zeros((2, *np.shape(frame.centre))), 1.0)
        below, above = pull / frame.spread * jnp.exp(tails)
        return lambda x: (
            inside(x)
            - below * jnp.minimum(x - frame.low, 0)
            - above * jnp.maximum(x - frame.high, 0)
        )

    def _curve(self, name: str, frame: Frame, pull: float, line: float) -> Curve:
        basis, level = wavelet_basis(frame.levels, self.family)
        amplitude, smoothness = learned_amplitude(name, self.amplitude), self.smoothness
        if smoothness is None:
            excess = jnp.exp(sites.normal(f"{name}_log_excess_smoothness", 0.0, 0.5, "hyper"))
            smoothness = numpyro.deterministic(f"{name}_smoothness", 1 + excess)
        scales = jnp.hstack([line, line, amplitude * 2 ** (-smoothness * (level - PIVOT))])
        weights = sites.normal(f"{name}_coefficients", 0.0, scales, "coefficients")
        warped = frame.warped(control_positions(len(basis)))
        straight = (frame.anchor - frame.centre + frame.width * jnp.sinh(warped)) / frame.spread
        series = frame.growth(warped) * (basis @ weights[2:])
        controls = pull * (weights[0] + weights[1] * straight + series)
        at_ends = spline(controls, frame.position(frame.seen))

        def curve(x: Array) -> Array:
            # Beyond the data the pull hardly weakens. Or a wavelet there could turn it outward,
            # and make a well that nothing speaks for but that holds all the stationary mass.
            value = spline(controls, frame.position(x))
            side = 1.0 * (x > frame.seen[1]) - (x < frame.seen[0])
            outward = jnp.maximum(side * (value - jnp.where(side > 0, at_ends[1], at_ends[0])), 0)
            return value - side * outward**2 / (outward + SLACK * pull)

        return curve

    def _tensor(self, name: str, frame: VectorFrame, pull: Array, line: Array) -> Curve:
        def factors(basis: Floats, degree: int) -> Array:
            """The line, the scaling function and the wavelets."""
            warped = frame.warped(control_positions(len(basis), degree)[:, None]).T[..., None]
            waves = jnp.cosh(warped) * np.column_stack([np.ones(len(basis)), basis])
            return factor_pieces(frame, jnp.dstack([jnp.sinh(warped), waves]), degree)

        (basis, level), d = wavelet_basis(frame.levels, self.family), len(line)
        ranks, count = np.r_[0, 0, 1 + level].astype(int), math.comb(d, 2)
        pairs = Pairs.within(ranks, self.interactions // count)
        coarse = wavelet_basis(max(int(pairs.rank.max()), 1), self.family, least_resolution=4)[0]
        # The weights run: the intercept, the lines, the pairs, and the other single factors.
        levels = np.r_[np.repeat(pairs.rank + 0.5, count), np.repeat(np.r_[0, level], d)]
        decay = 2 ** (-(self.smoothness or TENSOR_SMOOTHNESS) * (levels - PIVOT))
        decay[: (terms := count * len(pairs.rank))] /= math.sqrt(d - 1)
        amplitude = learned_amplitude(name, self.amplitude, shape=(d,))
        scales = jnp.hstack([line[:, None] * np.ones(1 + d), amplitude[:, None] * decay])
        weights = pull[:, None] * sites.normal(f"{name}_coefficients", 0.0, scales, "scaled")
        intercept, lines, paired, rest = jnp.split(weights, np.cumsum([1, d, terms]), 1)
        tables = pairs.tables(paired.reshape(d, -1, count), factors(coarse, PAIR_DEGREE))
        single = jnp.hstack([lines, rest]).reshape(d, -1, d).T
        series = tensor_series(frame, factors(basis, 3), single, tables)
        return lambda x: intercept[:, 0] + series(x)


@dataclass(frozen=True)
class WaveletFactor:
    """A positive factor that may vary with the state and shrinks to 1.

    Its log is a slope plus a wavelet series, with mean zero over the typical states. One amplitude,
    log-normal with median `amplitude` and levelling off at `most`, scales both. The ceiling keeps a
    few extreme observations from being explained by a wild curve where nothing else is seen. The
    series has `coarser` fewer levels than the drift's. In several dimensions the log is a sum of
    such curves, one in each coordinate, or with `scalar_only` the factor is 1.
    """

    amplitude: float = 0.03
    most: float = 0.5
    smoothness: float = 1.5
    coarser: int = 2
    family: str = "sym6"
    scalar_only: bool = False

    def __post_init__(self) -> None:
        check_positive("amplitude", self.amplitude)
        check_ceiling("most", self.most)
        check_positive("smoothness", self.smoothness)

    def log_factor(self, name: str, frame: Frame | VectorFrame, is_size: bool) -> Curve:
        """A factor that `is_size` shrinks instead to the growth of the noise, where that grows."""
        if self.scalar_only and isinstance(frame, VectorFrame):
            return lambda x: jnp.zeros(())
        basis, level = wavelet_basis(max(frame.levels - self.coarser, 1), self.family)
        d = np.size(frame.centre)
        decay = np.repeat(np.r_[6.0, 2 ** (-self.smoothness * (np.maximum(level, 1) - PIVOT))], d)
        scales = learned_amplitude(name, self.amplitude, self.most) * decay
        weights = sites.normal(f"{name}_coefficients", 0.0, scales, "scaled")
        warped = frame.warped(control_positions(len(basis))[:, None]).T
        if isinstance(frame, VectorFrame):
            factors = jnp.dstack([warped, np.broadcast_to(basis, (d, *basis.shape))])
            series = tensor_series(
                frame, factor_pieces(frame, factors), weights.reshape(1, -1, d).T
            )
            return lambda x: series(x)[0]
        controls = weights[0] * warped[0] + basis @ weights[1:]
        controls += is_size * frame.grows * jnp.log(frame.growth(warped[0]))
        controls -= spline(controls, frame.position(frame.typical)).mean()
        return lambda x: spline(controls, frame.position(x))
