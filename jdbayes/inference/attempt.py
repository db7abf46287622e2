"""Sampling on one likelihood: warm up, draw, check the resolution, and go on until converged."""

from functools import cached_property

import numpy as np
from tqdm.auto import tqdm

from jdbayes.inference.chains import WINDOWS, Chains, Interrupted
from jdbayes.inference.diagnostics import MAX_DIVERGENT_SHARE, MIN_ESS, rhat_and_ess
from jdbayes.inference.groups import Draws
from jdbayes.inference.placement import Placement
from jdbayes.inference.run import Run
from jdbayes.inference.tuning import flight_for
from jdbayes.likelihoods.matrix import DEAR_NODES, Matrix
from jdbayes.likelihoods.skeleton import ImputedSkeleton
from jdbayes.numerics import thinned
from jdbayes.posterior.grid_plan import GridPlan
from jdbayes.posterior.plan import NEGLIGIBLE, Plan, Shift
from jdbayes.posterior.report import columns
from jdbayes.posterior.target import Target

FIRST_DRAWS = {"grid": 1600, "skeleton": 1000}
# Of all chains together; and for long flights, in trajectories of half a period.
MOST_DRAWS, MOST_EFFORT = 30_000, 60_000
EXTRA_WARM_UPS = 2
FEWEST_DRAWS = 8
# Chains that take more iterations than these to forget their state fly; and then trade and hop.
QUICK, SLOW = 3, 7


def _divergent(draws: Draws, share: float) -> bool:
    diverging = draws.named_stats()["diverging"]
    return diverging.sum() > max(share * diverging.size, 2)


class Attempt:
    """Chains on one likelihood, and the draws kept so far."""

    def __init__(
        self,
        plan: Plan,
        target: Target,
        chains: Placement,
        rng: np.random.Generator,
        bar: tqdm,
        coarser: Chains | None = None,
    ) -> None:
        self.plan, self.target, self.count, self.bar = plan, target, chains.chains, bar
        self.on_grid = not isinstance(target.likelihood, ImputedSkeleton)
        self.shift, self.troubled = Shift(np.nan, 0.0), False
        self._expect("warming up", sum(WINDOWS))
        self.chains = Chains(target, plan, chains, rng, bar.update)
        grid = target.likelihood
        # Beside these, trades cost little. Otherwise they wait until the chains prove slow.
        if not self.on_grid or (isinstance(grid, Matrix) and len(grid.nodes) >= DEAR_NODES):
            self.chains.start_trading()
        if coarser and self.on_grid and coarser.plan.space is plan.space:
            early = self.chains.take_over(coarser)
        else:
            early = self.chains.warm_up()
        self.hopeless = False
        if self.on_grid and isinstance(plan, GridPlan) and plan.needs_tilt(early.z):
            self.hopeless = self._retilt(plan, early, 40).is_hopeless(early.theta[:, 1:])

    def _retilt(self, old: GridPlan, draws: Draws, count: int) -> GridPlan:
        self.plan = retilted = old.tilted(thinned(draws.theta, count))
        self.chains.switch_to(retilted.target)
        return retilted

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
        """Add to the `kept` draws, with shorter steps if the last were in trouble. Start afresh if
        too many diverge."""
        if kept:
            self._tune_again()
        self._expect("sampling", draws)
        # Trouble shows early, and the draws before it are lost, so look before making them all.
        rest = 0 if kept or draws < 200 else 3 * draws // 4
        try:
            new = self.chains.run(draws - rest)
        except Interrupted as interruption:
            self._keep(kept, interruption.draws)
            raise
        self._keep(kept, new)
        struggling = new.named_stats()["acceptance_rate"].mean(1).min() < 0.65
        divergent = all(_divergent(own, MAX_DIVERGENT_SHARE / 2) for own in (new, self.draws))
        self.troubled = self.warm_ups_left > 0 and (struggling or divergent)
        if self.troubled and _divergent(self.draws, MAX_DIVERGENT_SHARE):
            self._warm_up_again()
            self._sample(self.first_draws)
        elif rest:
            self._sample(rest, self.draws)

    def _warm_up_again(self) -> None:
        self.warm_ups_left -= 1
        self._expect("warming up", 3 * WINDOWS[-1])
        self.chains.warm_up_again(self.draws)

    def _tune_again(self) -> None:
        if self._memory > SLOW or self.draws.z.shape[1] > 2 * self.first_draws:
            self.chains.start_trading()
        slow = self._memory > QUICK
        if self.troubled:
            self._warm_up_again()
        elif slow:
            self._expect("warming up", WINDOWS[-1])
            self.chains.learn_from(self.draws, WINDOWS[-1])
        if self.on_grid and self._memory > SLOW:
            self.chains.learn_to_hop(self.draws, columns(self.run.report))
        if slow:  # imputed paths hold the parameters, however far those fly
            self.chains.flight = flight_for(self._memory if self.on_grid else 0)

    @property
    def _memory(self) -> float:
        """How many iterations the chains take to forget their state."""
        made = self.draws.z.shape[1]
        doubt = 1.7 if made < self.first_draws else 1.0  # the least of many noisy estimates
        return made * self.count / self.run.diagnostics.min_ess / doubt

    def begin(self, draws: int) -> None:
        self.first_draws, self.warm_ups_left = draws, EXTRA_WARM_UPS
        self._sample(draws)
        self._check_resolution()
        # A better tilt costs far less than a finer grid.
        near = self.on_grid and NEGLIGIBLE < self.shift.at_least < 4 * NEGLIGIBLE
        if near and isinstance(self.plan, GridPlan) and not self.plan.is_futile:
            self._retilt(self.plan, self.draws, 80)
            self._sample(draws)
            self._check_resolution()

    def _check_resolution(self) -> None:
        self.bar.set_description("checking")
        self.shift = self.plan.shift(self.target, self.draws.z, columns(self.run.report))

    def _drop_burn_in(self) -> int:
        """If the later half is worth more than all the draws, the chains had not yet settled.
        Returns how many of each chain's were dropped."""
        half, whole = self.draws.z.shape[1] // 2, self.run.diagnostics
        if not self.on_grid or whole.mixed or 2 * half < self.first_draws:
            return 0
        if rhat_and_ess(columns(self.run.report)[:, half:])[1].min() <= whole.min_ess:
            return 0
        self._keep(None, self.draws.since(half))
        return half

    def converge(self) -> None:
        checked, dropped = self.draws, 0
        while not self.run.diagnostics.mixed:
            made = self.draws.z.shape[1]
            effort = max(round(self.chains.flight / np.pi), 1)
            most = min(MOST_DRAWS, MOST_EFFORT // effort) // self.count - dropped
            if made >= most or self.run.diagnostics.min_ess * most / made < MIN_ESS / 4:
                break
            self._sample(min(made // 3, most - made), self.draws)
            dropped += self._drop_burn_in()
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
