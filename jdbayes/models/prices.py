"""The classical models of a log price, whose changes are independent."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from jdbayes.dynamics import Dynamics, Solved
from jdbayes.laws import DoubleExponential, NormalMixture
from jdbayes.likelihoods import exact
from jdbayes.models.classical import Classical
from jdbayes.priors.frame import Frame


@dataclass(frozen=True, kw_only=True)
class Merton(Classical):
    """dX = mu dt + sigma dW + normal jumps, for logs. Its density is exact."""

    mu: Any = None
    sigma: Any = None
    jump_rate: Any = None
    jump_mean: Any = None
    jump_sd: Any = None

    def process(self, frame: Frame) -> Dynamics:
        values = self.trend(frame), self.noise(frame), *self.normal_jumps(frame)
        sizes = NormalMixture.scalar(1.0, *values[3:])
        return Solved(*values[:3], sizes, density=partial(exact.merton, *values))


@dataclass(frozen=True, kw_only=True)
class Kou(Classical):
    """dX = mu dt + sigma dW + exponential jumps, for logs. Its density is exact.

    A share `p_up` of jumps are upward, of mean size 1 / eta_up; the rest have 1 / eta_down.
    """

    mu: Any = None
    sigma: Any = None
    jump_rate: Any = None
    p_up: Any = None
    eta_up: Any = None
    eta_down: Any = None

    def process(self, frame: Frame) -> Dynamics:
        etas = (self.log_normal(name, 0.5 / frame.edge, 1.0) for name in ("eta_up", "eta_down"))
        mu, sigma, rate = self.trend(frame), self.noise(frame), self.rate(frame)
        sizes = self.uniform("p_up"), *etas
        return Solved(
            mu,
            sigma,
            rate,
            DoubleExponential(*sizes),
            density=partial(exact.kou, mu, sigma, rate, *sizes),
            most_jumps=exact.KOU_MOST_JUMPS,
        )
