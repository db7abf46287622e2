"""The resolution of a scalar series: a grid, and a much finer one that checks it and skeletons."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from jdbayes.batching import on_all_cores
from jdbayes.likelihoods.matrix import Matrix
from jdbayes.likelihoods.table import Table
from jdbayes.numerics import Floats, Integers, thinned
from jdbayes.observations import Transitions
from jdbayes.posterior.grids import Grid, Grids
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
from jdbayes.posterior.tilt import errors, tilted

TILT_DRAWS = 8
SHIFT_DRAWS = (20, 60)
# An error in the log likelihood with this sd is beyond any tilt.
GROSS = 3.0
# The share of a negligible shift that may be spent on leaving intervals whole, and how many must be
# left to split for that to be worth measuring.
SPARING, FEWEST_SPLIT = 0.7 * NEGLIGIBLE, 200


@dataclass(frozen=True)
class GridPlan(Plan):
    reference: Target

    @classmethod
    def first_target(
        cls, space: Space, transitions: Transitions, begun: Callable[[Target], object]
    ) -> Target:
        """The non-centred posterior on the cheapest grid that might do."""
        grids = Grids(transitions, space)
        begun(target := Target(space, grids.first(), Tilt.zero(space)))
        if np.isfinite(target.evaluate(np.zeros(space.size))[0]):
            return target
        # A matrix underflows at a move that no jump explains. A table works in logs.
        return replace(target, likelihood=grids.table())

    @classmethod
    def around(cls, transitions: Transitions, laplace: Laplace) -> "GridPlan":
        """The plan whose grid is tilted toward a reference, or replaced if that is not enough."""
        target, grids = laplace.target, Grids(transitions, laplace.target.space)
        mode = target.theta(laplace.mode)
        crowded = not transitions.forgetful and grids.is_crowded(target.likelihood, mode)
        if crowded and (grid := grids.finer(target.likelihood, mode)):
            return cls._moved(transitions, laplace, grid)
        theta = target.theta(laplace.draws(TILT_DRAWS, np.random.default_rng(0)))
        plan = cls(transitions, laplace, _reference(transitions, laplace))
        if plan.is_futile:
            return plan
        plan = plan.tilted(theta)
        # Laplace draws stray, so only a gross error is acted on before sampling.
        return plan if plan.error(theta) < GROSS else plan.finer() or plan

    @classmethod
    def _moved(cls, transitions: Transitions, old: Laplace, grid: Grid) -> "GridPlan":
        space = old.target.space
        return cls.around(transitions, carried_over(old, Target(space, grid, Tilt.zero(space))))

    @property
    def is_futile(self) -> bool:
        """A finer grid would only follow a series that forgets its state to a stiffer process."""
        return self.transitions.forgetful and not Grids(self.transitions, self.space).is_exact

    @property
    def target(self) -> Target:
        return self.laplace.target

    def attempts(self, likelihood: Likelihood, form: Form) -> Iterator[tuple[Plan, Target]]:
        plan, finer = self, self if likelihood != "skeleton" else None
        while finer is not None:
            plan = finer
            yield plan, plan.target
            finer = plan.finer()
        grids = Grids(self.transitions, plan.space)
        if likelihood == "skeleton" or (likelihood == "auto" and grids.has_closed_form):
            for refinements in range(SKELETON_REFINEMENTS + 1):
                substeps = plan._spared(plan.substeps(refinements), SPARING / 4**refinements)
                imputed = np.flatnonzero(substeps > 1)
                direct = grids.table(substeps == 1) if len(imputed) < len(substeps) else None
                skeleton = form.build(direct, plan.survey.take(imputed), substeps[imputed])
                yield plan, Target(plan.space, skeleton)

    def _spared(self, substeps: Integers, allowed: float) -> Integers:
        """With the least split intervals left whole, as far as that shifts no mean by `allowed`
        sds. Their jumps are then summed out, so the rate and sigma need not wait for them."""
        grids, reference = Grids(self.transitions, self.space), self.reference.likelihood
        mode, most = self.laplace.mode, 1
        theta = self.target.theta(mode)
        while isinstance(reference, Matrix) and grids.has_closed_form:
            whole = substeps <= most + 1
            if not FEWEST_SPLIT < (~whole).sum() < len(whole):
                break
            table = Target(self.space, grids.table(whole))
            finer = Target(self.space, grids.part_of_reference(reference, theta, whole))
            slope = errors(table, finer, theta[None])[1][0]
            if not np.abs(self.target.slope_in_z(mode, slope) @ self.response).max() < allowed:
                break
            most += 1
        return np.where(substeps > most, substeps, 1)

    def shift(self, target: Target, z: Floats, quantities: Floats) -> Shift:
        """Under the reference, the gradient of its potential has mean zero, so its mean over the
        draws gives the shift. That holds whatever made the draws, so it catches stuck skeletons as
        well as long sub-steps. The grid's own gradient is much cheaper and cancels nearly all the
        noise, so few of the reference's are needed. Over draws made on the grid its mean is zero.
        """
        response, own = sensitivity(z, quantities), np.zeros((SHIFT_DRAWS[-1], z.shape[-1]))
        if target.tilt is None:
            own = np.array(
                on_all_cores(lambda draw: self.target.evaluate(draw)[1], thinned(z, 2000))
            )

        def difference(draw: Floats) -> Floats:
            return self.reference.evaluate(draw)[1] - self.target.evaluate(draw)[1]

        some = thinned(z, SHIFT_DRAWS[-1])
        for count in SHIFT_DRAWS:  # the first are among the last, and are remembered
            slopes = np.array(on_all_cores(difference, thinned(some, count)))
            slopes += [batch.mean(0) for batch in np.array_split(own, len(slopes))]
            shift = Shift.of(slopes, response)
            if not shift.at_least < NEGLIGIBLE < shift.at_most:
                break
        if target.tilt is None:
            return shift
        # Between grids, noise is only an error that varies from draw to draw. It excuses little.
        return shift._replace(at_least=max(shift.at_least, shift.estimate - NEGLIGIBLE))

    def describe_reference(self) -> str:
        return self.reference.likelihood.describe()

    def error(self, theta: Floats) -> float:
        """The sd, over draws, of the error in the log likelihood. No mean shifts by more sds."""
        return float(errors(self.target, self.reference, theta)[0].std())

    def tilted(self, theta: Floats) -> "GridPlan":
        spread, count = self.laplace.theta_spread(), len(self.transitions)
        target = tilted(self.target, self.reference, theta, spread, count)
        return replace(self, laplace=self.laplace._replace(target=target))

    def needs_tilt(self, z: Floats) -> bool:
        """Whether the error at a few of these draws of the posterior could shift it."""
        theta = self.target.theta(some := thinned(z, TILT_DRAWS))
        if self.is_futile:
            return False
        values, slopes = errors(self.target, self.reference, theta)
        if (error := values.std()) < NEGLIGIBLE:
            return False
        shift = self._shift(some, slopes, self.response)
        return not (error < 4 * NEGLIGIBLE and shift.estimate < 0.7 * NEGLIGIBLE)

    def is_hopeless(self, theta: Floats) -> bool:
        """Whether the error is gross at these draws of the posterior, even with the tilt."""
        return self.error(thinned(theta, TILT_DRAWS)) > GROSS

    def finer(self) -> "GridPlan | None":
        grids, grid = Grids(self.transitions, self.space), self.target.likelihood
        if isinstance(grid, Table) and isinstance(self.reference.likelihood, Table):
            # What was checked against a table can only have failed in its interpolation.
            grid = grids.table(fineness=1.5 * grid.fineness) if grid.fineness < 2 else None
        else:
            grid = grids.finer(grid, self.target.theta(self.laplace.mode))
        return grid and self._moved(self.transitions, self.laplace, grid)


def _reference(transitions: Transitions, laplace: Laplace) -> Target:
    """A likelihood so much finer than the working grid that its own error is negligible."""
    target, spread = laplace.target, laplace.theta_spread()
    grids, mode = Grids(transitions, target.space), target.theta(laplace.mode)
    for extra in range(3):
        grid = grids.reference(target.likelihood, mode, extra)
        value, slope = errors(target, Target(target.space, grid), mode[None])
        if not np.isfinite(value).all():  # a move too far out for any matrix
            grid = grids.finer_table(target.likelihood)
        if not isinstance(grid, Matrix):
            break
        halvings = grid.squarings - getattr(target.likelihood, "squarings", 0)
        if np.linalg.norm(spread @ slope[0]) / 4**halvings < NEGLIGIBLE / 3:
            break
    return Target(target.space, grid)
