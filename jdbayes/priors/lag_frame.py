"""The scales that the priors of Markov models are stated in."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from scipy import special

from jdbayes.arguments import check_scalar_scales
from jdbayes.numerics import Floats, Leaf, pad_to
from jdbayes.observations import Transitions
from jdbayes.priors.frame import TYPICAL_STATES, Domain, robust_sd

# No kernel is narrower than this share of the noise, or than half a tick.
NARROWEST = 0.005


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LagFrame(Domain):
    """Fixed, rough measures of a series in discrete time.

    `noise` is the sd that a linear autoregression leaves, and `floor` the least sd of a kernel. A
    mixture has room for `components`, of which the first `used` have weight. The `slopes` of that
    autoregression, with their `slope_errors`, only start the search for a mode.
    """

    dt: float
    noise: float
    floor: float
    typical: Floats
    slopes: Floats
    slope_errors: Floats
    used: float = 1.0
    components: int = jax.tree.static(default=1)
    quantiles: Leaf = None
    scores: Leaf = None

    @property
    def order(self) -> int:
        return len(self.slopes)

    def with_components(self, used: int, room: int) -> "LagFrame":
        """Also with the quantiles of the state, and of a normal, at which each one starts."""
        levels = pad_to((np.arange(used) + 0.5) / used, room, 0.5)
        starts = {"quantiles": np.quantile(self.typical, levels), "scores": special.ndtri(levels)}
        return replace(self, used=float(used), components=room, **starts)


def measure_lags(data: Transitions, scale: Any = None, domain: Any = None) -> LagFrame:
    """With both `scale` and `domain`, no prior depends on the data."""
    check_scalar_scales(scale, domain)
    x, y, levels = data.states, data.y, (np.arange(TYPICAL_STATES) + 0.5) / TYPICAL_STATES
    design = x - x.mean(0)
    inverse = np.linalg.pinv(design)
    slopes = inverse @ (y - y.mean())
    residual = float(np.std(y - design @ slopes)) or 1.0
    if domain is None:
        typical, seen = np.quantile(y, levels), np.append(x, y)
        domain = np.array([seen.min(), seen.max()]) + 0.05 * np.ptp(seen) * np.array([-1, 1])
    else:
        typical = np.interp(0.25 + levels / 2, [0, 1], domain)
    noise, centre = scale or residual, float(np.median(typical))
    spread = max(robust_sd(typical), float(typical.std()), noise)
    tick = 0.0 if scale else float(np.median(data.recordings[0].tick))
    place = Domain(centre, spread, centre, 1.5 * spread, *map(float, domain))
    errors = np.minimum(residual * np.linalg.norm(inverse, axis=1) + 1e-300, 1.0)
    frame = LagFrame(
        **vars(place),
        dt=data.dt,
        noise=float(noise),
        floor=max(NARROWEST * noise, tick / 2),
        typical=typical,
        slopes=slopes,
        slope_errors=errors,
    )
    return frame.with_components(1, 1)
