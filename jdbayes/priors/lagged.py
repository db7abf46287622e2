"""Priors on functions of the last few values (lag, state), which shrink idle lags."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from jdbayes.arguments import check_count, check_positive
from jdbayes.numerics import Leaf
from jdbayes.priors import sites
from jdbayes.priors.lag_frame import LagFrame
from jdbayes.priors.spline import control_positions, spline
from jdbayes.priors.wavelets import PIVOT, learned_amplitude, wavelet_basis

# A later lag's coefficient is Student's t, with this share of the first one's sd as its scale.
LATER_LAGS, FREEDOM = 0.125, 3.0


def lag_coefficients(name: str, sd: Leaf, start: Leaf, error: Leaf = None) -> Array:
    """Shaped like `start`, whose first axis is the lags. `error` is a rough posterior sd."""
    start = jnp.asarray(start, float)
    error = jnp.broadcast_to(sd if error is None else error, start.shape)
    laws = {"first": dist.Normal(0, sd), "later": dist.StudentT(FREEDOM, 0, LATER_LAGS * sd)}
    parts = []
    for (lags, law), at in zip(laws.items(), (np.s_[:1], np.s_[1:]), strict=True):
        if start[at].size:
            law, infer = law.expand(start[at].shape), {"start": start[at], "scale": error[at]}
            parts.append(numpyro.sample(f"{name}_{lags}", law.to_event(start.ndim), infer=infer))
    return jnp.concatenate(parts)


def autoregression(name: str, frame: LagFrame) -> Array:
    return lag_coefficients(name, 1.0, frame.slopes, frame.slope_errors)


@dataclass(frozen=True)
class LagCurves:
    """A sum of wavelet series, one for each lag, which are constant beyond the domain.

    Each has its own amplitude, log-normal with median `amplitude` and levelling off at `most`, so
    the curve of a lag that does not matter shrinks away.
    """

    amplitude: float = 0.05
    most: float = 10.0
    smoothness: float = 1.75
    levels: int = 5
    family: str = "sym6"

    def __post_init__(self) -> None:
        for name in ("amplitude", "most", "smoothness"):
            check_positive(name, getattr(self, name))
        check_count("levels", self.levels, 1, 7)

    def __call__(self, name: str, frame: LagFrame, with_line: bool) -> Callable[[Array], Array]:
        """It has mean zero over the typical states; and no trend there, unless `with_line`."""
        wavelets, level = wavelet_basis(self.levels, self.family)
        decay = 2 ** (-self.smoothness * (np.maximum(level, 1) - PIVOT))
        basis, warped = jnp.asarray(wavelets), frame.warped(control_positions(len(wavelets)))
        line = jnp.sinh(warped)
        if with_line:
            basis, decay = jnp.column_stack([warped, wavelets]), np.r_[2 * math.sqrt(3), decay]
        amplitude = learned_amplitude(name, self.amplitude, self.most, (frame.order,))
        weights = sites.normal(f"{name}_coefficients", 0.0, amplitude[:, None] * decay, "scaled")
        typical = frame.position(frame.typical)
        trend = spline(line, typical)
        line, trend = line - trend.mean(), trend - trend.mean()

        def centred(controls: Array) -> Array:
            values = spline(controls, typical)
            slope = 0.0 if with_line else values @ trend / (trend @ trend + 1e-9)
            return controls - values.mean() - slope * line

        curves = [centred(basis @ own) for own in weights]
        return lambda lags: sum(map(spline, curves, frame.position(lags)))  # type: ignore[return-value]
