"""The resolution of a skeleton in several dimensions, where no grid can check it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from jdbayes.batching import on_all_cores
from jdbayes.likelihoods.importance import RandomPaths
from jdbayes.likelihoods.skeleton import BareSkeleton
from jdbayes.numerics import Floats, Integers, thinned
from jdbayes.observations import Transitions
from jdbayes.posterior.mode import Laplace, carried_over
from jdbayes.posterior.plan import (
    NEGLIGIBLE,
    SKELETON_REFINEMENTS,
    Form,
    Likelihood,
    Plan,
    Shift,
    sensitivity,
)
from jdbayes.posterior.target import Space, Target, Tilt
from jdbayes.priors.vector_frame import pilot_residuals

REPLICATES = 16
CHECKS = 6
# The largest shift, in posterior sds, that a tilt is trusted to cancel. Half of it may remain.
TILTABLE = 2 * NEGLIGIBLE
# The search starts below the rule that suits stiff scalar series: at the first of these
# refinements whose sub-steps are not dear, or else at the last.
STARTS = (-1.0, -1.5, -2.0, -2.5, -3.0)
# The cheap take less time than compiling does, so their error may as well be smaller.
CHEAP_SUBSTEPS, DEAR_SUBSTEPS = 2000, 60_000


@dataclass(frozen=True)
class VectorPlan(Plan):
    @classmethod
    def first_target(
        cls, space: Space, transitions: Transitions, begun: Callable[[Target], object]
    ) -> Target:
        x, y = transitions.vectors
        residual, pilot = pilot_residuals(transitions)
        square = (np.linalg.solve(pilot, residual.T) ** 2).sum(0)
        is_open = square >= min(stats.chi2.isf(0.05, x.shape[1]), np.sort(square)[-256:][0])
        begun(target := Target(space, BareSkeleton.build(x, y, transitions.step, is_open)))
        return target

    @classmethod
    def around(cls, transitions: Transitions, laplace: Laplace) -> "VectorPlan":
        """The first search looks for jumps in the largest moves alone. If its mode would put more
        in the others than their number's own noise, it goes on with them all."""
        plan, bare = cls(transitions, laplace), laplace.target.likelihood
        chance = plan.survey.jump_probability
        if chance[~bare.jumps[bare.layout.live]].sum() <= np.sqrt(chance.sum() + 1):
            return plan
        bare = BareSkeleton.build(
            *transitions.vectors, transitions.step, np.ones(len(chance), bool)
        )
        return cls(transitions, carried_over(laplace, Target(plan.space, bare)))

    def _error_slopes(self, substeps: Integers, theta: Floats, seed: int = 0) -> Floats:
        """At each theta, the gradient of what unlimited sub-steps would add to the log likelihood.

        The error goes as 1 / substeps^2. It is measured between fewer and more sub-steps than
        these, where it stands well clear of the random paths' noise, and scaled to them.
        """
        fewer, more = np.maximum(substeps // 2, 1), np.maximum(2 * substeps, 3)
        weights = 1 / substeps**2 / (1 / fewer**2 - 1 / more**2)

        def one(draw: int) -> Floats:
            rng = np.random.default_rng([seed, draw])
            fine, coarse = (
                RandomPaths(self.survey, m, REPLICATES, rng).slope(self.space, theta[draw], weights)
                for m in (more, fewer)
            )
            return fine - coarse

        return np.array([one(0), *on_all_cores(one, range(1, len(theta)))])

    def _refined(self, refinements: float, share: float) -> float:
        """The fewest refinements expected to leave at most this share of the error of these."""
        levels = refinements + np.linspace(0, 2, 81)
        errors = np.array([((self.survey.roughness / self.substeps(r)) ** 2).sum() for r in levels])
        return levels[np.argmax(np.append(errors[:-1] <= share * errors[0], True))]

    def _first_refinement(self, most: float) -> tuple[float, Floats]:
        """The least whose error shifts the Laplace approximation by at most `most` sds, and that
        error's gradient in theta."""
        laplace, modes = self.laplace, np.tile(self.laplace.mode, (CHECKS, 1))
        affordable = (start for start in STARTS if self.substeps(start).sum() < DEAR_SUBSTEPS)
        refinements = next(affordable, STARTS[-1])
        for last in (False, False, False, True):
            substeps = self.substeps(refinements)
            slopes = self._error_slopes(substeps, laplace.target.theta(modes))
            shift = self._shift(modes, slopes, self.response)
            wanted = most * np.clip(substeps.sum() / CHEAP_SUBSTEPS, 0.3, 1)
            if last or shift.estimate < wanted or shift.at_least < wanted / 2:
                break
            refinements = self._refined(refinements, 0.7 * wanted / shift.estimate)
        return refinements, slopes.mean(0)

    def _tilt(self, slope: Floats) -> Tilt:
        centre = float(slope @ self.laplace.target.theta(self.laplace.mode))
        limit = 10 * np.linalg.norm(self.laplace.theta_spread() @ slope) + 1e-9
        return Tilt(slope, np.zeros(0), centre, float(limit))

    def rough(self) -> Laplace:
        target, mode, root = self.laplace
        modes = np.tile(target.theta(mode), (2, 1))
        slope = self._error_slopes(np.ones(len(self.transitions), int), modes).mean(0)
        moved = mode + root @ (target.slope_in_z(mode, slope) @ root)
        return Laplace(replace(target, tilt=self._tilt(slope)), moved, root)

    def attempts(self, likelihood: Likelihood, form: Form) -> Iterator[tuple[Plan, Target]]:
        """Left to choose, it first takes fewer sub-steps and tilts their error away."""
        refinements, slope = self._first_refinement(
            TILTABLE if likelihood == "auto" else NEGLIGIBLE
        )
        tilt = self._tilt(slope) if likelihood == "auto" else None
        for _ in range(SKELETON_REFINEMENTS + 1):
            skeleton = form.build(None, self.survey, self.substeps(refinements))
            yield self, Target(self.space, skeleton, tilt)
            refinements, tilt = self._refined(refinements, 1 / 4), None

    def shift(self, target: Target, z: Floats, quantities: Floats) -> Shift:
        substeps, some = target.likelihood.substeps()[: len(self.transitions)], thinned(z, CHECKS)
        slopes = self._error_slopes(substeps, self.laplace.target.theta(some), seed=1)
        slopes -= target.tilt.slope if target.tilt else 0
        return self._shift(some, slopes, sensitivity(z, quantities))

    def describe_reference(self) -> str:
        return "extrapolated from random paths with twice the sub-steps"
