"""Resolution is the library's job: choose it, check it against a finer one, and refine it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from jdbayes.likelihoods.skeleton import ImputedSkeleton, SummedSkeleton
from jdbayes.likelihoods.survey import Survey, survey
from jdbayes.numerics import Floats, Integers
from jdbayes.observations import Transitions
from jdbayes.posterior.mode import Laplace
from jdbayes.posterior.points import report_points
from jdbayes.posterior.report import columns, reported
from jdbayes.posterior.target import Space, Target

type Likelihood = Literal["auto", "grid", "skeleton"]
type Form = type[ImputedSkeleton | SummedSkeleton]

# The largest shift of a posterior mean, in posterior sds, that counts as negligible.
NEGLIGIBLE = 0.25
SKELETON_REFINEMENTS = 2


class Shift(NamedTuple):
    """The largest shift of a posterior mean, in sds: as estimated, and less its noise."""

    estimate: float
    at_least: float
    at_most: float = 0.0

    @classmethod
    def of(cls, slopes: Floats, sensitivity: Floats) -> "Shift":
        """From noisy gradients in z of a likelihood's error, and `sensitivity` to them."""
        shifts = slopes @ sensitivity
        batches = np.array([b.mean(0) for b in np.array_split(shifts, min(20, len(shifts)))])
        sizes, noise = np.abs(shifts.mean(0)), batches.std(0, ddof=1) / np.sqrt(len(batches))
        least = (sizes - 2.5 * noise).max()  # allowing that it is the largest of many
        return cls(*np.nan_to_num([sizes.max(), least, (sizes + noise).max()], nan=np.inf).tolist())


def sensitivity(z: Floats, quantities: Floats) -> Floats:
    """How many sds each quantity's mean moves for a unit gradient in each z, from draws."""
    all_z, values = np.concatenate(z), np.concatenate(quantities)
    return (all_z - all_z.mean(0)).T @ (values - values.mean(0)) / len(values) / values.std(0)


@dataclass(frozen=True)
class Plan:
    """A posterior's Laplace approximation, and the likelihoods that it could be sampled with.

    Any `rivals` are the plans of separate modes, each with its share of the posterior.
    """

    transitions: Transitions
    laplace: Laplace
    rivals: tuple[tuple[float, "Plan"], ...] = field(default=(), kw_only=True)

    @property
    def is_futile(self) -> bool:
        """Whether neither a finer likelihood nor more draws would settle the posterior."""
        return False

    @property
    def space(self) -> Space:
        return self.laplace.target.space

    @cached_property
    def survey(self) -> Survey:
        data, theta = self.transitions, self.laplace.target.theta(self.laplace.mode)
        return survey(self.space, theta, *data.vectors, data.step)

    @cached_property
    def response(self) -> Floats:
        """`sensitivity`, before there are any draws."""
        (target, mode, root), points = (
            self.laplace,
            report_points(self.transitions, self.space.frame),
        )
        nudged = mode + 1e-3 * np.vstack([0 * mode, root.T])
        values = columns(reported(self.space, target.theta(nudged)[None], points))[0]
        moves = values[1:] - values[0]
        return root @ moves / np.linalg.norm(moves, axis=0)

    def _shift(self, z: Floats, slopes: Floats, response: Floats) -> Shift:
        """From the gradients in theta of a likelihood's error, at these rows of z."""
        return Shift.of(np.array(list(map(self.laplace.target.slope_in_z, z, slopes))), response)

    def substeps(self, refinements: float) -> Integers:
        """More where the process is rougher. Each refinement doubles them."""
        # The bias goes as roughness^2 per sub-step, and the posterior sd as 1 / sqrt(n).
        allowed = min(0.35 * (5000 / len(self.transitions)) ** 0.25, 0.6) / 2**refinements
        substeps = self.survey.substeps(allowed)
        # Whoever asks for the skeleton gets it at least where it matters most.
        substeps[np.argsort(-self.survey.roughness * self.survey.jump_probability)[:20]] += 1
        return substeps

    def rough(self) -> Laplace:
        """The Laplace approximation, with what can be cancelled of its likelihood's error."""
        return self.laplace

    def attempts(self, likelihood: Likelihood, form: Form) -> Iterator[tuple["Plan", Target]]:
        """Likelihoods to try, cheapest first."""
        raise NotImplementedError

    def shift(self, target: Target, z: Floats, quantities: Floats) -> Shift:
        """How far a much finer likelihood would move the means of draws (chain, draw, column)."""
        return Shift(np.nan, 0.0)

    def describe_reference(self) -> str:
        return ""
