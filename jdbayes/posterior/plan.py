"""Resolution is the library's job: choose it, check it against a finer one, and refine it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jax import Array

from jdbayes.likelihoods.grid import Matrix
from jdbayes.likelihoods.skeleton import ImputedSkeleton, SummedSkeleton, Survey, survey
from jdbayes.numerics import Floats, on_all_cores, over_draws, thinned
from jdbayes.observations import Transitions
from jdbayes.posterior.grids import Grids
from jdbayes.posterior.mode import Laplace, approximate
from jdbayes.posterior.target import Space, Target, Tilt
from jdbayes.posterior.tilt import errors, tilted

# The largest shift of a posterior mean, in posterior sds, that counts as negligible.
NEGLIGIBLE = 0.25
MOST_SUBSTEPS = 48
TILT_DRAWS = 8


def _survey(space: Space, theta: Array, x: Array, y: Array, dt: float) -> Survey:
    return survey(space.dynamics(theta), x[:, None], y[:, None], dt)


class Shift(NamedTuple):
    """The largest shift of a posterior mean, in sds: as estimated, and less its noise."""

    estimate: float
    at_least: float


@dataclass(frozen=True)
class Plan:
    """A posterior on a grid, ready to sample, and a much finer one to check it against."""

    transitions: Transitions
    laplace: Laplace
    reference: Target

    @property
    def target(self) -> Target:
        return self.laplace.target

    @property
    def space(self) -> Space:
        return self.target.space

    @property
    def has_closed_form(self) -> bool:
        return Grids(self.transitions, self.space).has_closed_form(self.space.whitening.flat_loc)

    def shift(self, z: Floats, quantities: Floats, on_grid: bool) -> Shift:
        """How far the reference would move the quantities' means, for draws (chain, draw, column).

        Under the reference, the gradient of its potential has mean zero; the mean that it has over
        the draws, times their covariance, is the shift. That holds whatever made the draws, so it
        catches stuck skeletons as well as long sub-steps. For draws made `on_grid`, the grid's own
        gradient cancels nearly all the noise, and few are needed.
        """

        def gradient(draw: Floats) -> Floats:
            own = self.target.evaluate(draw)[1] if on_grid else 0
            return self.reference.evaluate(draw)[1] - own

        all_z, values = np.concatenate(z), np.concatenate(quantities)
        covariance = (all_z - all_z.mean(0)).T @ (values - values.mean(0)) / len(values)
        for count in (20, 100) if on_grid else (400,):
            gradients = np.array(on_all_cores(gradient, thinned(z, count)))
            shifts = gradients @ covariance / values.std(0)
            batches = np.array([b.mean(0) for b in np.array_split(shifts, min(20, len(shifts)))])
            sizes, noise = np.abs(shifts.mean(0)), batches.std(0, ddof=1) / np.sqrt(len(batches))
            if (sizes + noise).max() < NEGLIGIBLE:
                break
        least = (sizes - 2.5 * noise).max()  # allowing that it is the largest of many
        return Shift(*np.nan_to_num([sizes.max(), least], nan=np.inf).tolist())

    def error(self, theta: Floats) -> float:
        """The sd, over draws, of the error in the log likelihood. No mean shifts by more sds."""
        return float(errors(self.target, self.reference, theta)[0].std())

    def tilted(self, theta: Floats) -> "Plan":
        spread = self.laplace.theta_spread()
        target = tilted(self.target, self.reference, theta, spread, len(self.transitions))
        return replace(self, laplace=self.laplace._replace(target=target))

    def retilted(self, theta: Floats) -> "Plan":
        """With the tilt refitted to some posterior draws, if that does better on others."""
        draws = thinned(theta, 6 * TILT_DRAWS)
        if self.error(draws[1::6]) < 2 * NEGLIGIBLE:
            return self
        return min(self, self.tilted(draws[::2]), key=lambda plan: plan.error(draws[1::2]))

    def finer(self) -> "Plan | None":
        grids, theta = Grids(self.transitions, self.space), self.target.theta(self.laplace.mode)
        if (grid := grids.finer(self.target.likelihood, theta)) is None:
            return None
        start = Space.non_centred(self.space.model, self.space.frame)
        laplace = approximate(Target(start, grid, Tilt.zero(start)))
        return corrected(self.transitions, laplace)

    def skeleton(
        self, form: type[ImputedSkeleton | SummedSkeleton], refinements: int = 0
    ) -> Target:
        """The posterior with skeletons imputed, on more sub-steps where the process is rougher."""
        data, theta = self.transitions, self.target.theta(self.laplace.mode)
        seen = over_draws(_survey, self.space, theta, data.x, data.y, data.dt, batch=1)
        # The bias goes as roughness^2 per sub-step, and the posterior sd as 1 / sqrt(n).
        allowed = min(0.35 * (5000 / len(data)) ** 0.25, 0.6) / 2**refinements
        substeps = np.clip(np.ceil(seen.roughness / allowed), 1, MOST_SUBSTEPS).astype(int)
        # Whoever asks for the skeleton gets it at least where it matters most.
        substeps[np.argsort(-seen.roughness * seen.jump_probability)[:20]] += 1
        imputed = np.flatnonzero(substeps > 1)
        direct = Grids(data, self.space).table(substeps == 1) if len(imputed) < len(data) else None
        likelihood = form.build(direct, seen.take(imputed), substeps[imputed], data.dt)
        return Target(self.space, likelihood, Tilt.zero(self.space))


def _reference(transitions: Transitions, laplace: Laplace) -> Target:
    """A likelihood so much finer than the working grid that its own error is negligible."""
    target, spread = laplace.target, laplace.theta_spread()
    grids, mode = Grids(transitions, target.space), target.theta(laplace.mode)
    for extra in range(3):
        grid = grids.reference(target.likelihood, mode, extra)
        value, slope = errors(target, replace(target, likelihood=grid), mode[None])
        if not np.isfinite(value).all():  # a move too far out for any matrix
            grid = grids.table(fineness=2.0)
        if not isinstance(grid, Matrix):
            break
        halvings = grid.squarings - getattr(target.likelihood, "squarings", 0)
        if np.linalg.norm(spread @ slope[0]) / 4**halvings < NEGLIGIBLE / 3:
            break
    return replace(target, likelihood=grid)


def corrected(transitions: Transitions, laplace: Laplace) -> Plan:
    """The plan whose grid is tilted toward a reference, or replaced if that is not enough."""
    theta = laplace.target.theta(laplace.draws(TILT_DRAWS, np.random.default_rng(0)))
    plan = Plan(transitions, laplace, _reference(transitions, laplace)).tilted(theta)
    # Laplace draws stray, so only a gross error is acted on before sampling.
    return plan if plan.error(theta) < 12 * NEGLIGIBLE else plan.finer() or plan
