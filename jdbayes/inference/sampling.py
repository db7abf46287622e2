"""From transitions to posterior draws: sample, check, refine, and go on until converged."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np
from tqdm.auto import tqdm

from jdbayes.inference.chains import WINDOWS, Chains, compile_for
from jdbayes.inference.diagnostics import MAX_DIVERGENT_SHARE, MIN_ESS, Diagnostics, check_alive
from jdbayes.inference.groups import Draws
from jdbayes.likelihoods.skeleton import ImputedSkeleton
from jdbayes.models.base import Model
from jdbayes.numerics import Floats
from jdbayes.observations import Transitions
from jdbayes.posterior.grid_plan import GridPlan
from jdbayes.posterior.plan import NEGLIGIBLE, Likelihood, Plan
from jdbayes.posterior.report import Points, columns, report_points, reported
from jdbayes.posterior.target import Space, Target

FIRST_DRAWS = {"grid": 1600, "skeleton": 1000}
MOST_DRAWS, MOST_SWEEPS = 20_000, 60_000
EXTRA_WARM_UPS = 2
# A skeleton chain that takes more iterations than this to forget its state gets glides.
SLOW, MOST_GLIDES = 7, 12


@dataclass(frozen=True)
class Run:
    """Draws (chain, draw, ...) of a posterior, with the verdict on them."""

    transitions: Transitions
    space: Space
    theta: Floats
    stats: dict[str, np.ndarray]
    points: Points
    report: dict[str, Floats]
    diagnostics: Diagnostics
    likelihood: str
    reference: str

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

    def with_checks(self, **checks: object) -> "Run":
        return replace(self, diagnostics=replace(self.diagnostics, **checks))  # type: ignore[arg-type]


class _Attempt:
    """Chains on one likelihood, and the draws kept so far."""

    def __init__(
        self, plan: Plan, target: Target, count: int, rng: np.random.Generator, bar: tqdm
    ) -> None:
        self.plan, self.target, self.count, self.bar = plan, target, count, bar
        self.on_grid = not isinstance(target.likelihood, ImputedSkeleton)
        self._expect("warming up", sum(WINDOWS))
        self.chains = Chains(target, plan.laplace, count, rng, bar.update)
        early = self.chains.warm_up()
        if self.on_grid and isinstance(plan, GridPlan):
            self.plan = retilted = plan.retilted(early.theta)
            self.chains.switch_to(retilted.target)

    def _expect(self, phase: str, draws: int) -> None:
        self.bar.total = self.bar.n + self.count * draws
        self.bar.set_description(phase)

    def _sample(self, draws: int, kept: Draws | None = None) -> None:
        """Add to the `kept` draws; but start afresh if they show that warm-up was too short."""
        self._expect("sampling", draws)
        new = self.chains.run(draws)
        self.draws = kept.followed_by(new) if kept else new
        stats = self.draws.named_stats()
        self.run = Run.of(self.plan, self.target, self.draws.z, self.draws.theta, stats)
        struggling = new.named_stats()["acceptance_rate"].mean(1).min() < 0.65
        divergent = stats["diverging"].sum() > max(MAX_DIVERGENT_SHARE / 2 * stats["lp"].size, 2)
        if (struggling or divergent) and self.warm_ups_left:
            self.warm_ups_left -= 1
            self._expect("warming up", sum(WINDOWS[-2:]))
            self.chains.warm_up_again(self.draws)
            self._sample(self.first_draws)

    def begin(self, draws: int) -> None:
        self.first_draws, self.warm_ups_left = draws, EXTRA_WARM_UPS
        self._sample(draws)
        memory = self.draws.z[..., 0].size / self.run.diagnostics.min_ess
        if not self.on_grid and memory > SLOW and draws >= 100:
            self.chains.glides = min(int(memory / 3), MOST_GLIDES)
            self._sample(draws)
        self._check_resolution()

    def _check_resolution(self) -> None:
        self.bar.set_description("checking")
        self.shift = self.plan.shift(self.target, self.draws.z, columns(self.run.report))

    def converge(self) -> None:
        checked = self.draws
        most = min(MOST_DRAWS, MOST_SWEEPS // (1 + self.chains.glides)) // self.count
        while not self.run.diagnostics.mixed and (made := self.draws.z.shape[1]) < most:
            reachable = self.run.diagnostics.min_ess * most / made
            if not self.on_grid and reachable < MIN_ESS / 4:  # skeleton draws are too dear to hope
                break
            self._sample(min(made // 3, most - made), self.draws)
        if not self.on_grid and self.draws is not checked:  # its check is as noisy as the draws
            self._check_resolution()

    @property
    def resolved(self) -> bool:
        return self.shift.at_least <= NEGLIGIBLE

    def result(self) -> Run:
        return self.run.with_checks(shift=self.shift, stuck_intervals=self.chains.stuck_intervals())


@jax.enable_x64(True)
def _compile_ahead(
    transitions: Transitions, likelihood: Likelihood, chains: int, start: Target
) -> None:
    """Compile what sampling will need while the main thread compiles and runs the mode search."""
    space = start.space
    reported(space, space.whitening.flat_loc[None, None], report_points(transitions, space.frame))
    if likelihood != "skeleton" and transitions.dimension == 1:
        compile_for(start, chains)


def sample(
    model: Model,
    transitions: Transitions,
    likelihood: Likelihood,
    chains: int,
    draws: int | None,
    seed: int,
    progress: bool,
) -> Run:
    rng = np.random.default_rng(seed)
    with tqdm(desc="finding the mode", disable=not progress, leave=False) as bar:
        with ThreadPoolExecutor(1) as compiler:
            ahead = partial(_compile_ahead, transitions, likelihood, chains)
            plan = model.plan(transitions, lambda target: compiler.submit(ahead, target))
        for plan_and_target in plan.attempts(likelihood, ImputedSkeleton):
            attempt = _Attempt(*plan_and_target, chains, rng, bar)
            attempt.begin(
                draws or max(FIRST_DRAWS["grid" if attempt.on_grid else "skeleton"] // chains, 100)
            )
            if attempt.resolved and draws is None:
                attempt.converge()
            if attempt.resolved:
                return attempt.result()
        if draws is None:
            attempt.converge()
        return attempt.result()
