"""The classical models of a series that is pulled toward a level."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax.numpy as jnp

from jdbayes.dynamics import Dynamics, Solved
from jdbayes.laws import NormalMixture
from jdbayes.likelihoods import exact
from jdbayes.models.classical import Classical
from jdbayes.priors.frame import Frame

# Below this share of a typical level, a power of the level is held constant.
FLOOR = 1e-4


@dataclass(frozen=True, kw_only=True)
class OrnsteinUhlenbeck(Classical):
    """dX = kappa (theta - X) dt + sigma dW, for levels or logs. Its density is exact."""

    kappa: Any = None
    theta: Any = None
    sigma: Any = None

    def process(self, frame: Frame) -> Dynamics:
        (kappa, theta), sigma = self.pull(frame), self.noise(frame)
        density = partial(exact.ornstein_uhlenbeck, kappa, theta, sigma)
        return Solved(lambda x: kappa * (theta - x), sigma, density=density)


@dataclass(frozen=True, kw_only=True)
class CoxIngersollRoss(Classical):
    """dX = kappa (theta - X) dt + sigma sqrt(X) dW, for positive levels. Its density is exact."""

    positive: ClassVar[bool] = True
    kappa: Any = None
    theta: Any = None
    sigma: Any = None

    def process(self, frame: Frame) -> Dynamics:
        (kappa, theta), sigma = self.pull(frame), self.noise(frame, jnp.sqrt(frame.centre))
        return Solved(
            lambda x: kappa * (theta - x),
            lambda x: sigma * jnp.sqrt(jnp.maximum(x, FLOOR * frame.centre)),
            density=partial(exact.cir, kappa, theta, sigma),
            positive=True,
        )


@dataclass(frozen=True, kw_only=True)
class ChanKarolyiLongstaffSanders(Classical):
    """dX = kappa (theta - X) dt + sigma X^gamma dW, for positive levels."""

    positive: ClassVar[bool] = True
    kappa: Any = None
    theta: Any = None
    sigma: Any = None
    gamma: Any = None

    def process(self, frame: Frame) -> Dynamics:
        (kappa, theta), gamma = self.pull(frame), self.normal("gamma", 0.75, 0.75)
        sigma = self.noise(frame, frame.centre**gamma)
        return Solved(
            lambda x: kappa * (theta - x),
            lambda x: sigma * jnp.maximum(x, FLOOR * frame.centre) ** gamma,
            positive=True,
        )


@dataclass(frozen=True, kw_only=True)
class OrnsteinUhlenbeckWithJumps(Classical):
    """dX = kappa (theta - X) dt + sigma dW + normal jumps, for levels or logs."""

    kappa: Any = None
    theta: Any = None
    sigma: Any = None
    jump_rate: Any = None
    jump_mean: Any = None
    jump_sd: Any = None

    def process(self, frame: Frame) -> Dynamics:
        (kappa, theta), (rate, mean, sd) = self.pull(frame), self.normal_jumps(frame)
        sizes = NormalMixture.scalar(1.0, mean, sd)
        return Dynamics(lambda x: kappa * (theta - x), self.noise(frame), rate, sizes)
