"""The skeleton of a model with a net prior, which has no gradient by which to check it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from jdbayes.likelihoods.skeleton import BareSkeleton
from jdbayes.likelihoods.survey import MOST_SUBSTEPS
from jdbayes.observations import Transitions
from jdbayes.posterior.mode import Laplace
from jdbayes.posterior.net_posterior import with_first_members
from jdbayes.posterior.plan import NEGLIGIBLE, Form, Likelihood, Plan
from jdbayes.posterior.target import Space, Target

# In all. A short series gauges its pull badly, and so many cost next to nothing.
FEWEST_SUBSTEPS = 400


@dataclass(frozen=True)
class NetPlan(Plan):
    @classmethod
    def first_target(
        cls, space: Space, transitions: Transitions, begun: Callable[[Target], object]
    ) -> Target:
        (x, y), dt = transitions.vectors, transitions.step
        quiet = ((y - x) ** 2).sum(1) < 9 * x.shape[1] * dt
        space = with_first_members(space, x, (y - x) / dt[:, None], dt * quiet)
        return Target(space, BareSkeleton.build(x, y, dt, np.ones(len(x), bool)))

    @classmethod
    def around(cls, transitions: Transitions, laplace: Laplace) -> "NetPlan":
        return cls(transitions, laplace)

    def attempts(self, likelihood: Likelihood, form: Form) -> Iterator[tuple[Plan, Target]]:
        if likelihood == "grid":
            raise ValueError("A net prior needs imputed paths. Leave out likelihood=.")
        data, substeps = self.transitions, self.substeps(0)
        if "drift_member" in self.space.whitening.loc:
            # Left points lower a pull k by k^2 h / 2, and its posterior sd is sqrt(2 k / time).
            time, crossings = data.step.sum(), data.crossings().max()
            h = 2 * NEGLIGIBLE * np.sqrt(2 / crossings) * time / crossings
            substeps = np.ceil(data.step / min(h, time / FEWEST_SUBSTEPS))
        substeps = np.clip(substeps, 2, MOST_SUBSTEPS).astype(int)
        yield self, Target(self.space, form.build(None, self.survey, substeps))
