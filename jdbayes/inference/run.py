"""The draws of a posterior, with the verdict on them."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jdbayes.inference.diagnostics import Diagnostics, check_alive
from jdbayes.numerics import Floats
from jdbayes.observations import Transitions
from jdbayes.posterior.plan import Likelihood, Plan
from jdbayes.posterior.points import Points, report_points
from jdbayes.posterior.report import columns, reported
from jdbayes.posterior.target import Space, Target


@dataclass(frozen=True)
class Run:
    """Draws (chain, draw, ...) of a posterior, with the verdict on them.

    `asked` is the user's choice of likelihood, and `refinements` how many were found too coarse.
    """

    transitions: Transitions
    space: Space
    theta: Floats
    stats: dict[str, np.ndarray]
    points: Points
    report: dict[str, Floats]
    diagnostics: Diagnostics
    likelihood: str
    reference: str
    asked: Likelihood = "auto"
    refinements: int = 0

    @classmethod
    def of(
        cls, plan: Plan, target: Target, z: Floats, theta: Floats, stats: dict[str, np.ndarray]
    ) -> "Run":
        check_alive(z, stats.get("lp", theta))
        points = report_points(plan.transitions, plan.space.frame)
        report = reported(plan.space, theta, points)
        diagnostics = Diagnostics.of(columns(report), stats["diverging"])
        described = target.likelihood.describe(), plan.describe_reference()
        return cls(
            plan.transitions, plan.space, theta, stats, points, report, diagnostics, *described
        )

    def followed_by(self, later: "Run") -> "Run":
        def joined(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
            return {k: np.concatenate([v, theirs[k]], 1) for k, v in ours.items() if k in theirs}

        stats, report = joined(self.stats, later.stats), joined(self.report, later.report)
        both = replace(
            later, stats=stats, report=report, theta=np.hstack([self.theta, later.theta])
        )
        mixing = Diagnostics.of(columns(report), stats["diverging"])
        names = "max_rhat", "min_ess", "divergences", "draws"
        stuck = max(run.diagnostics.stuck_intervals for run in (self, later))
        return both.with_checks(stuck_intervals=stuck, **{n: getattr(mixing, n) for n in names})

    def pooled(self, other: "Run", share: float, rng: np.random.Generator) -> "Run":
        """With a random `share` of its draws replaced by those of a run in another mode."""
        replaced = rng.random(self.theta.shape[:2]) < share
        source = np.linspace(0, other.theta.shape[1] - 1, replaced.shape[1]).astype(int)

        def mixed(ours: Floats, theirs: Floats) -> Floats:
            return np.where(replaced.T, theirs[:, source].T, ours.T).T

        ours, theirs = ((run.theta, run.stats, run.report) for run in (self, other))
        theta, stats, report = jax.tree.map(mixed, ours, theirs)
        # Shuffled draws would hide any slowness, so each mode is judged alone too.
        each = (
            self.diagnostics,
            other.diagnostics,
            Diagnostics.of(columns(report), stats["diverging"]),
        )
        worst = max(own.max_rhat for own in each), min(own.min_ess for own in each)
        both = replace(self, theta=theta, stats=stats, report=report, diagnostics=each[2])
        return both.with_checks(
            max_rhat=worst[0], min_ess=worst[1], interrupted=each[1].interrupted
        )

    def with_checks(self, **checks: object) -> "Run":
        return replace(self, diagnostics=replace(self.diagnostics, **checks))  # type: ignore[arg-type]
