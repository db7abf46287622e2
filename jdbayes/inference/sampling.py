"""From transitions to posterior draws: sample, check, refine, and go on until converged."""

import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np
from tqdm.auto import tqdm

from jdbayes.inference.chains import WINDOWS, Chains, Interrupted, compile_for
from jdbayes.inference.conjugate import draw_exactly
from jdbayes.inference.diagnostics import (
    MAX_DIVERGENT_SHARE,
    MIN_ESS,
    ConvergenceWarning,
)
from jdbayes.inference.groups import Draws
from jdbayes.inference.placement import Placement
from jdbayes.inference.run import Run
from jdbayes.likelihoods.skeleton import ImputedSkeleton
from jdbayes.limits import MOST_VALUES, check_size
from jdbayes.models.base import Model
from jdbayes.models.chain import MarkovChain
from jdbayes.observations import Transitions
from jdbayes.posterior.grid_plan import GridPlan
from jdbayes.posterior.plan import NEGLIGIBLE, Likelihood, Plan, Shift
from jdbayes.posterior.report import columns, report_points, reported
from jdbayes.posterior.target import Target

FIRST_DRAWS = {"grid": 1600, "skeleton": 1000}
MOST_DRAWS, MOST_SWEEPS = 20_000, 60_000
EXTRA_WARM_UPS = 2
FEWEST_DRAWS = 8
# A skeleton chain that takes more iterations than this to forget its state gets glides.
SLOW, MOST_GLIDES = 7, 12


class _Attempt:
    """Chains on one likelihood, and the draws kept so far."""

    def __init__(
        self, plan: Plan, target: Target, chains: Placement, rng: np.random.Generator, bar: tqdm
    ) -> None:
        self.plan, self.target, self.count, self.bar = plan, target, chains.chains, bar
        self.on_grid = not isinstance(target.likelihood, ImputedSkeleton)
        self.shift = Shift(np.nan, 0.0)
        self._expect("warming up", sum(WINDOWS))
        self.chains = Chains(target, plan.laplace, chains, rng, bar.update)
        early = self.chains.warm_up()
        retilted = self._retilt(early, 40)
        self.hopeless = (
            retilted
            and isinstance(self.plan, GridPlan)
            and self.plan.is_hopeless(early.theta[:, 1:])
        )

    def _retilt(self, draws: Draws, count: int) -> bool:
        if not (self.on_grid and isinstance(old := self.plan, GridPlan)):
            return False
        self.plan = retilted = old.retilted(draws.theta, count)
        self.chains.switch_to(retilted.target)
        return retilted is not old

    def _expect(self, phase: str, draws: int) -> None:
        self.bar.total = self.bar.n + self.count * draws
        self.bar.set_description(phase)

    def _keep(self, kept: Draws | None, new: Draws) -> None:
        if kept or new.z.shape[1] >= FEWEST_DRAWS:
            self.draws = kept.followed_by(new) if kept else new
            self.__dict__.pop("run", None)

    @cached_property
    def run(self) -> Run:
        draws = self.draws
        return Run.of(self.plan, self.target, draws.z, draws.theta, draws.named_stats())

    def _sample(self, draws: int, kept: Draws | None = None) -> None:
        """Add to the `kept` draws; but start afresh if they show that warm-up was too short."""
        self._expect("sampling", draws)
        # Trouble shows early, and the draws before it are lost, so look before making them all.
        rest = 0 if kept or draws < 200 else 3 * draws // 4
        try:
            new = self.chains.run(draws - rest)
        except Interrupted as interruption:
            self._keep(kept, interruption.draws)
            raise
        self._keep(kept, new)
        stats = self.draws.named_stats()
        struggling = new.named_stats()["acceptance_rate"].mean(1).min() < 0.65
        divergent = stats["diverging"].sum() > max(MAX_DIVERGENT_SHARE / 2 * stats["lp"].size, 2)
        if (struggling or divergent) and self.warm_ups_left:
            self.warm_ups_left -= 1
            self._expect("warming up", sum(WINDOWS[-2:]))
            self.chains.warm_up_again(self.draws)
            self._sample(self.first_draws)
        elif rest:
            self._sample(rest, self.draws)

    def begin(self, draws: int) -> None:
        self.first_draws, self.warm_ups_left = draws, EXTRA_WARM_UPS
        self._sample(draws)
        memory = self.draws.z[..., 0].size / self.run.diagnostics.min_ess
        if not self.on_grid and memory > SLOW and draws >= 100:
            self.chains.glide(min(int(memory / 3), MOST_GLIDES))
            self._sample(draws)
        self._check_resolution()
        # A better tilt costs far less than a finer grid.
        if NEGLIGIBLE < self.shift.at_least < 4 * NEGLIGIBLE and self._retilt(self.draws, 80):
            self._sample(draws)
            self._check_resolution()

    def _check_resolution(self) -> None:
        self.bar.set_description("checking")
        self.shift = self.plan.shift(self.target, self.draws.z, columns(self.run.report))

    def converge(self) -> None:
        checked = self.draws
        most = min(MOST_DRAWS, MOST_SWEEPS // (1 + self.chains.groups[0].glides)) // self.count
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

    def complete(self, draws: int | None) -> bool:
        """Sample, unless the likelihood proves too coarse and a finer one could help."""
        first = FIRST_DRAWS["grid" if self.on_grid else "skeleton"] // self.count
        self.begin(draws or max(first, 100))
        if self.plan.is_futile:
            return True
        if self.resolved and draws is None:
            self.converge()
        return self.resolved

    def result(self) -> Run:
        return self.run.with_checks(shift=self.shift, stuck_intervals=self.chains.stuck_intervals())


@jax.enable_x64(True)
def _compile_ahead(
    transitions: Transitions, likelihood: Likelihood, chains: Placement, start: Target
) -> None:
    """Compile what sampling will need while the main thread compiles and runs the mode search."""
    space = start.space
    reported(space, space.whitening.flat_loc[None, None], report_points(transitions, space.frame))
    if likelihood != "skeleton" and transitions.dimension == 1:
        compile_for(start, chains)


def _first_resolved(
    attempts: Iterable[tuple[Plan, Target]],
    chains: Placement,
    draws: int | None,
    seed: Any,
    bar: tqdm,
) -> Run:
    """Sample on each likelihood in turn, until one is fine enough or there are no more."""
    rng, made = np.random.default_rng(seed), []
    try:
        for plan, target in attempts:
            kept = chains.chains * (draws or 0) * 3 * plan.space.size
            check_size("The numbers kept for the draws", kept, MOST_VALUES, "Ask for fewer draws.")
            made.append(attempt := _Attempt(plan, target, chains, rng, bar))
            if not attempt.hopeless and attempt.complete(draws):
                break
        else:
            if attempt.hopeless:
                attempt.complete(draws)
            if draws is None:
                attempt.converge()
        return replace(attempt.result(), refinements=len(made) - 1)
    except KeyboardInterrupt:
        if not (made := [each for each in made if hasattr(each, "draws")]):
            raise
        return replace(made[-1].result(), refinements=len(made) - 1).with_checks(interrupted=True)


def _with_rivals(
    run: Run, plan: Plan, chains: Placement, draws: int | None, seed: Any, bar: tqdm
) -> Run:
    """Each separate mode has chains of its own, and its share of the draws."""
    rng, covered = np.random.default_rng(seed), 1 - sum(share for share, _ in plan.rivals)
    for share, rival in plan.rivals:
        if run.diagnostics.interrupted:
            break
        attempts, covered = rival.attempts("auto", ImputedSkeleton), covered + share
        other = _first_resolved(attempts, chains, draws, rng.integers(2**32), bar)
        run = run.pooled(other, share / covered, rng)
    return run


def sample(
    model: Model,
    transitions: Transitions,
    likelihood: Likelihood,
    chains: Placement,
    draws: int | None,
    seed: int,
    progress: bool,
    refine: bool = True,
) -> Run:
    if isinstance(model, MarkovChain):
        return draw_exactly(model, transitions, chains.chains, draws, np.random.default_rng(seed))
    with tqdm(desc="finding the mode", disable=not progress, leave=False) as bar:
        with ThreadPoolExecutor(1) as compiler:
            ahead = partial(_compile_ahead, transitions, likelihood, chains)
            plan = model.plan(transitions, lambda target: compiler.submit(ahead, target))
        attempts = islice(plan.attempts(likelihood, ImputedSkeleton), None if refine else 1)
        run = _with_rivals(
            _first_resolved(attempts, chains, draws, seed, bar), plan, chains, draws, seed, bar
        )
    return replace(run, transitions=transitions, asked=likelihood)


def extended(run: Run, draws: int | None, progress: bool) -> Run:
    """With more draws, from chains that warm up afresh on a likelihood as fine as the run's."""
    model, chains = cast(Model, run.space.model), Placement(len(run.theta))
    seed = [run.theta.shape[1], int.from_bytes(run.theta[0, -1].tobytes())]
    if isinstance(model, MarkovChain):
        rng = np.random.default_rng(seed)
        return run.followed_by(draw_exactly(model, run.transitions, chains.chains, draws, rng))
    with tqdm(desc="finding the mode", disable=not progress, leave=False) as bar:
        plan = model.plan(run.transitions, frame=run.space.frame)
        *_, last = islice(plan.attempts(run.asked, ImputedSkeleton), run.refinements + 1)
        later = _with_rivals(
            _first_resolved([last], chains, draws, seed, bar), plan, chains, draws, seed, bar
        )
    own = {name: getattr(run, name) for name in ("transitions", "asked", "refinements")}
    return run.followed_by(replace(later, **own))


def finished(run: Run) -> Run:
    """Warn the user's code if the run did not pass its diagnostics."""
    if not run.diagnostics.converged:
        package = (str(Path(__file__).parents[1]),)
        warnings.warn(
            f"Verdict: {run.diagnostics}.", ConvergenceWarning, skip_file_prefixes=package
        )
    return run
