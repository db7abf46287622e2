"""The resolution of a skeleton in several dimensions, where no grid can check it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import stats

from jdbayes.likelihoods.importance import RandomPaths
from jdbayes.likelihoods.skeleton import BareSkeleton
from jdbayes.numerics import Floats, Integers, on_all_cores, thinned
from jdbayes.observations import Transitions
from jdbayes.posterior.mode import Laplace
from jdbayes.posterior.plan import (
    NEGLIGIBLE,
    SKELETON_REFINEMENTS,
    Form,
    Likelihood,
    Plan,
    Shift,
    sensitivity,
)
from jdbayes.posterior.report import columns, report_points, reported
from jdbayes.posterior.target import Space, Target
from jdbayes.priors.vector_frame import pilot_residuals

REPLICATES = 16
CHECKS = 7
# The search starts this many refinements below the rule that suits stiff scalar series.
COARSEST = -1.0
# Fewer than this take less time than compiling does, so the error may as well be smaller.
CHEAP_SUBSTEPS = 2000


@dataclass(frozen=True)
class VectorPlan(Plan):
    @classmethod
    def first_target(
        cls, space: Space, transitions: Transitions, begun: Callable[[Target], object]
    ) -> Target:
        x, y = transitions.vectors
        residual, pilot = pilot_residuals(x, y)
        square = (np.linalg.solve(pilot, residual.T) ** 2).sum(0)
        is_open = square >= min(stats.chi2.isf(0.05, x.shape[1]), np.sort(square)[-256:][0])
        begun(target := Target(space, BareSkeleton.build(x, y, transitions.dt, is_open)))
        return target

    @classmethod
    def around(cls, transitions: Transitions, laplace: Laplace) -> "VectorPlan":
        return cls(transitions, laplace)

    def _error_slopes(self, substeps: Integers, z: Floats) -> Floats:
        """At each z, the gradient of what unlimited sub-steps would add to the log likelihood.

        The error goes as 1 / substeps^2. It is measured between fewer and more sub-steps than
        these, where it stands well clear of the random paths' noise, and scaled to them.
        """
        fewer, more = np.maximum(substeps // 2, 1), np.maximum(2 * substeps, 3)
        target, weights = self.laplace.target, 1 / substeps**2 / (1 / fewer**2 - 1 / more**2)

        def one(draw: int) -> Floats:
            rng, theta = np.random.default_rng(draw), target.theta(z[draw])
            fine, coarse = (
                RandomPaths(self.survey, m, REPLICATES, rng).slope(self.space, theta, weights)
                for m in (more, fewer)
            )
            return target.slope_in_z(z[draw], fine - coarse)

        return np.array([one(0), *on_all_cores(one, range(1, len(z)))])

    def _refined(self, refinements: float, share: float) -> float:
        """The fewest refinements expected to leave at most this share of the error of these."""
        levels = refinements + np.linspace(0, 2, 81)
        errors = np.array([((self.survey.roughness / self.substeps(r)) ** 2).sum() for r in levels])
        return levels[np.argmax(np.append(errors[:-1] <= share * errors[0], True))]

    def _first_refinement(self) -> float:
        """The least that leaves the Laplace approximation nearly where finer sub-steps would."""
        laplace, points = self.laplace, report_points(self.transitions, self.space.frame)
        nudged = laplace.mode + 1e-3 * np.vstack([0 * laplace.mode, laplace.root.T])
        values = columns(reported(self.space, laplace.target.theta(nudged)[None], points))[0]
        response = values[1:] - values[0]
        response, refinements = laplace.root @ response / np.linalg.norm(response, axis=0), COARSEST
        for _ in range(3):
            substeps = self.substeps(refinements)
            shift = Shift.of(self._error_slopes(substeps, np.tile(laplace.mode, (4, 1))), response)
            wanted = NEGLIGIBLE * np.clip(substeps.sum() / CHEAP_SUBSTEPS, 0.3, 1)
            if shift.estimate < wanted or shift.at_least < wanted / 2:
                break
            refinements = self._refined(refinements, 0.7 * wanted / shift.estimate)
        return refinements

    def attempts(self, likelihood: Likelihood, form: Form) -> Iterator[tuple[Plan, Target]]:
        refinements = self._first_refinement()
        for _ in range(SKELETON_REFINEMENTS + 1):
            skeleton = form.build(None, self.survey, self.substeps(refinements))
            yield self, Target(self.space, skeleton)
            refinements = self._refined(refinements, 1 / 3)

    def shift(self, target: Target, z: Floats, quantities: Floats) -> Shift:
        substeps = target.likelihood.substeps()[: len(self.transitions)]
        return Shift.of(
            self._error_slopes(substeps, thinned(z, CHECKS)), sensitivity(z, quantities)
        )

    def describe_reference(self) -> str:
        return "extrapolated from random paths with twice the sub-steps"
