"""The jump diffusion of Koskela, Spanò and Jenkins, with their product prior."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import numpyro
import numpyro.distributions as dist

from jdbayes.arguments import check_positive
from jdbayes.dynamics import Dynamics, of_vectors
from jdbayes.lamperti import UnitNoise, spread_over
from jdbayes.laws.compact import JumpSet
from jdbayes.laws.stable import TruncatedStable
from jdbayes.models.base import Model, hashable
from jdbayes.models.jump_diffusion import check_part, drift_of, given
from jdbayes.observations import Transitions
from jdbayes.priors import AnyFrame, Net, WaveletDrift, sites
from jdbayes.priors.bounded import BoundedPrior, UniformWavelets
from jdbayes.priors.compact_jumps import ExponentiatedDensity, MonotoneJump, TruncatedStickBreaking
from jdbayes.priors.formula import Formula


@dataclass(frozen=True, kw_only=True)
class UnitJumpDiffusion(Model):
    """dX = drift(X) dt + dW + jump(X, Z), in any dimension, under a prior that ignores the data.

    Attributes:
        drift: A `UniformWavelets` or a `Net`. It may also be any drift that `jump_diffusion` takes.
        compensated: Whether a `UniformWavelets` or `Net` is the prior of the compensated drift, as
            in the paper, or of the drift between jumps. A fit reports the latter either way.
        sizes: The law of the marks Z: a `TruncatedStickBreaking`, an `ExponentiatedDensity`, a
            known NumPyro distribution, or None for no jumps.
        hole, reach: A mark's largest coordinate is between these, in magnitude.
        most_rate: The rate of jumps is uniform up to this, unless `rate` gives a number or a prior.
        jump: A `MonotoneJump`, or a known JAX function jump(x, z). By default, the mark itself.
        known_jumps: A `jd.TruncatedStable`, beside the unknown jumps.
        sigma: A known number, matrix or function of the state. All the above then describe the
            Lamperti transform of the series, which is 0 at `origin`; a fit answers for the series.
    """

    has_hole: ClassVar[bool] = False

    drift: Any = UniformWavelets()
    compensated: bool = True
    sizes: Any = TruncatedStickBreaking()
    hole: float = 0.5
    reach: float = 4.0
    most_rate: float = 5.0
    rate: Any = None
    jump: Any = None
    known_jumps: TruncatedStable | None = None
    sigma: Any = None
    origin: Any = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("drift", "sigma", "origin"):
            object.__setattr__(self, name, hashable(getattr(self, name)))
        check_positive("most_rate", self.most_rate)
        if check_positive("hole", self.hole) >= check_positive("reach", self.reach):
            raise ValueError(f"hole must be under reach, which is {self.reach}.")
        if not isinstance(self.drift, BoundedPrior | None):
            check_part("drift", self.drift, WaveletDrift, -np.inf)
        if isinstance(self.sigma, dist.Distribution | Formula | str):
            raise TypeError(f"sigma must be known here, not {self.sigma!r}. Use jump_diffusion.")
        if isinstance(self.sigma, Real):
            check_positive("sigma", self.sigma)
        elif self.sigma is not None:
            check_part("sigma", self.sigma, Real, 0.0)
        if self.rate is not None:
            check_part("rate", self.rate, dist.Distribution, 0.0)
        laws = TruncatedStickBreaking | ExponentiatedDensity | dist.Distribution | None
        if not isinstance(self.sizes, laws):
            raise TypeError(
                "sizes must be a TruncatedStickBreaking, an ExponentiatedDensity, a NumPyro "
                f"distribution or None, not {self.sizes!r}."
            )
        if not (self.jump is None or callable(self.jump)):
            raise TypeError(f"jump must be a MonotoneJump or a function, not {self.jump!r}.")
        if not isinstance(self.known_jumps, TruncatedStable | None):
            raise TypeError(f"known_jumps must be a jd.TruncatedStable, not {self.known_jumps!r}.")
        if self.sigma is not None and (self.known_jumps or isinstance(self.drift, Net)):
            raise ValueError(
                "sigma= does not go with known_jumps or a Net drift. Fit the series "
                "jd.theory.Lamperti(sigma).forward(data) instead."
            )

    def support(self, d: int) -> JumpSet:
        return JumpSet(self.hole, self.reach, d)

    def check_data(self, data: Transitions) -> None:
        if self.sigma is not None:
            UnitNoise(self.sigma, self.origin).check(spread_over(np.vstack(data.vectors)))

    def _jumps(self, d: int) -> tuple[Any, ...]:
        if self.rate is None or isinstance(self.rate, str):
            # The search starts low, where a likelihood's shortcuts are safest.
            share = sites.uniform("jump_mass_site", (), lead=-1.0)
            rate = numpyro.deterministic("jump_mass", self.most_rate * share)
        else:
            rate = given("jump_rate", self.rate)
        sizes, jump = self.sizes, self.jump
        if not isinstance(sizes, dist.Distribution):
            sizes = sizes("mark", self.support(d))
        if isinstance(jump, MonotoneJump):
            jump = of_vectors(jump("jump", self.support(d)))
        return rate, sizes, jump

    def prior(self, frame: AnyFrame) -> Dynamics:
        d, bounded = np.size(frame.centre), isinstance(self.drift, BoundedPrior)
        drift = of_vectors(self.drift.drift("drift", d)) if bounded else drift_of(self.drift, frame)
        process = Dynamics(drift, 1.0, *(() if self.sizes is None else self._jumps(d)))
        process = replace(
            process, known_jumps=self.known_jumps, left_point=isinstance(self.drift, Net)
        )
        if bounded and self.compensated:
            process = process.uncompensated(d)
        if self.sigma is None:
            return process
        return Dynamics(**UnitNoise(self.sigma, self.origin).from_unit(process))
