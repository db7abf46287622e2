"""Resolution is the library's job: choose it, check it against a finer one, and refine it."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax import Array

from jdbayes.likelihoods.grid import Grid, Matrix
from jdbayes.likelihoods.skeleton import ImputedSkeleton, SummedSkeleton, Survey, survey
from jdbayes.numerics import Floats, on_all_cores, over_draws, thinned
from jdbayes.observations import Transitions
from jdbayes.posterior.coordinates import Prior, non_centred
from jdbayes.posterior.grids import Grids
from jdbayes.posterior.mode import Laplace, approximate
from jdbayes.posterior.target import Space, Target, Tilt
from jdbayes.posterior.tilt import errors, tilted
from jdbayes.priors.frame import Frame

# The largest shift of a posterior mean, in posterior sds, that counts as negligible.
NEGLIGIBLE = 0.25
MOST_LEVELS = 7
MOST_SUBSTEPS = 48
TILT_DRAWS = 8


def _survey(space: Space, theta: Array, x: Array, y: Array, dt: float) -> Survey:
    return survey(space.dynamics(theta), x[:, None], y[:, None], dt)


@dataclass(frozen=True)
class Plan:
    """A posterior on a grid, ready to sample, and a much finer one to check it against."""

    transitions: Transitions
    laplace: Laplace
    reference: Target
    hypers: list[str]

    @property
    def target(self) -> Target:
        return self.laplace.target

    @property
    def space(self) -> Space:
        return self.target.space

    def with_target(self, target: Target) -> "Plan":
        return replace(self, laplace=self.laplace._replace(target=target))

    def grid_shift(self, theta: Floats, quantities: Floats) -> float:
        """How far the reference would move the mean of any quantity, in posterior sds.

        To first order that is the quantity's correlation with the error in the log likelihood,
        times that error's sd. So a small sd settles the matter from few draws.
        """
        bound = errors(self.target, self.reference, thinned(theta, 16))[0].std(ddof=1)
        if bound < 0.6 * NEGLIGIBLE:
            return float(bound)
        error = errors(self.target, self.reference, thinned(theta, 160))[0]
        values = thinned(quantities, 160)
        standard = (values - values.mean(0)) / quantities.std((0, 1))
        return float(np.nan_to_num(np.abs(error @ standard).max() / len(error), nan=np.inf))

    def skeleton_shift(self, z: Floats, quantities: Floats) -> tuple[float, float]:
        """The largest such shift for draws from any sampler, and the least that is beyond doubt.

        Under the reference, its potential's gradient has mean zero. A mean that is not zero, times
        the covariance, is the shift, whether it comes of too few sub-steps or of stuck skeletons.
        """
        draws = thinned(z, 400)
        gradients = np.array(on_all_cores(lambda draw: self.reference.evaluate(draw)[1], draws))
        flat_z, flat = (thinned(values, 10**6) for values in (z, quantities))
        covariance = (flat_z - flat_z.mean(0)).T @ (flat - flat.mean(0)) / len(flat)
        shifts = gradients @ covariance / flat.std(0)
        batches = np.array([batch.mean(0) for batch in np.array_split(shifts, min(20, len(shifts)))])
        shift, error = np.abs(shifts.mean(0)), batches.std(0, ddof=1) / np.sqrt(len(batches))
        return float(shift.max()), float((shift - 2 * error).max())

    def retilted(self, theta: Floats) -> "Plan | None":
        """The same grid with a tilt fitted to posterior draws, if that is enough."""
        draws = thinned(theta, 64)
        fitted, held_out = draws[::4], draws[2::4]
        slopes = errors(self.target, self.reference, fitted)[1]
        target = tilted(self.target, fitted, slopes, draws - draws.mean(0))
        remaining = errors(target, self.reference, held_out)[0].std(ddof=1)
        return self.with_target(target) if remaining < 1.5 * NEGLIGIBLE else None

    def finer(self) -> "Plan | None":
        grids, theta = Grids(self.transitions, self.space), self.target.theta(self.laplace.mode)
        if (grid := grids.finer(self.target.likelihood, theta)) is None:
            return None
        start = Space(self.space.frame, non_centred(self.space.model, self.space.frame)[0], self.space.model)
        laplace = approximate(Target(start, grid, Tilt.zero(start)), self.hypers)
        return _corrected(self.transitions, laplace, self.hypers)

    def skeleton(self, form: type[ImputedSkeleton | SummedSkeleton], refinements: int = 0) -> Target:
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


def _corrected(transitions: Transitions, laplace: Laplace, hypers: list[str]) -> Plan:
    """Tilt the grid toward a reference whose own error is negligible."""
    target, rng = laplace.target, np.random.default_rng(0)
    grids, mode = Grids(transitions, target.space), target.theta(laplace.mode)
    theta = target.theta(laplace.draws(TILT_DRAWS, rng))
    spread = target.theta(laplace.mode + 1e-3 * laplace.root.T) - mode
    for extra in range(3):
        reference = replace(target, likelihood=grids.reference(target.likelihood, mode, extra))
        values, slopes = errors(target, reference, theta)
        if not np.isfinite(values).all():  # a move too far out for any matrix
            reference = replace(target, likelihood=grids.table(fineness=2.0))
            values, slopes = errors(target, reference, theta)
        size = np.linalg.norm(1e3 * spread @ slopes.mean(0))
        if not isinstance(reference.likelihood, Matrix):
            break
        halvings = reference.likelihood.squarings - getattr(target.likelihood, "squarings", 0)
        if size / 4**halvings < NEGLIGIBLE / 3:
            break
    plan = Plan(transitions, laplace, reference, hypers).with_target(tilted(target, theta, slopes, spread))
    remaining = errors(plan.target, reference, theta)[0].std()
    import os
    if os.environ.get("DBG"): print("corrected", target.likelihood.describe(), reference.likelihood.describe(), size, values.std(), remaining)
    return plan if remaining < 4 * NEGLIGIBLE else plan.finer() or plan


def _needs_more_levels(laplace: Laplace, start: Target, hypers: list[str]) -> bool:
    """Would the data outweigh a sixth of the prior in the wavelet level after the last?"""
    whitening, theta = laplace.target.space.whitening, laplace.target.theta(laplace.mode)
    z = np.ones(len(theta))
    for name in hypers:
        z[whitening.slices()[name]] = whitening.by_site(theta)[name] - start.space.whitening.loc[name]
    prior_sds = whitening.by_site(start.theta(z))
    for name, curvature in whitening.curvature.items():
        sd, finest = prior_sds[name], len(curvature) // 2 - 1
        if finest < 3:
            continue
        kept = np.diag(np.linalg.inv(np.eye(len(sd)) + sd[:, None] * curvature * sd))[-finest:].mean()
        import os
        if os.environ.get("DBG"): print(name, kept, (1 / kept - 1) * (sd[-1] / sd[-finest - 2]) ** 2 / 2)
        if (1 / kept - 1) * (sd[-1] / sd[-finest - 2]) ** 2 / 2 > 1 / 6:
            return True
    return False


def first_target(model: Prior, frame: Frame, transitions: Transitions) -> tuple[Target, list[str]]:
    whitening, hypers = non_centred(model, frame)
    space = Space(frame, whitening, model)
    tilt, grids = Tilt.zero(space), Grids(transitions, space)
    closed_form = grids.has_closed_form(ravel(whitening.loc))
    return Target(space, grids.first(closed_form), tilt), hypers


def prepare(model: Prior, frame: Frame, transitions: Transitions, deepen: bool) -> Plan:
    """Find the mode on the cheapest grid, with more wavelet levels if `deepen` and they are needed."""
    start, hypers = first_target(model, frame, transitions)
    if not np.isfinite(start.evaluate(np.zeros(len(start.tilt.slope)))[0]):
        start = replace(start, likelihood=Grids(transitions, start.space).table())
    laplace = approximate(start, hypers)
    if deepen and frame.levels < MOST_LEVELS and _needs_more_levels(laplace, start, hypers):
        return prepare(model, replace(frame, levels=frame.levels + 1), transitions, deepen)
    return _corrected(transitions, laplace, hypers)


def ravel(sites):
    return np.concatenate([np.ravel(sites[name]) for name in sorted(sites)])
