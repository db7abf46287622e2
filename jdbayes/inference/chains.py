"""Several chains, on all cores or on a GPU, which warm up together and share what they learn."""

from collections.abc import Callable, Iterator

import jax
import numpy as np

from jdbayes.batching import in_turns, on_all_cores
from jdbayes.inference.groups import Draws, Group, ImputingGroup
from jdbayes.inference.hops import Hop
from jdbayes.inference.imputation import stuck_intervals
from jdbayes.inference.nuts import Stats
from jdbayes.inference.placement import Placement
from jdbayes.inference.trades import Trades, can_trade
from jdbayes.inference.tuning import (
    MAX_TREE_DEPTH,
    Tuning,
    depth_to_turn,
    safest_step,
)
from jdbayes.likelihoods.skeleton import ImputedSkeleton
from jdbayes.numerics import Floats, thinned
from jdbayes.posterior.mode import curvature_root
from jdbayes.posterior.plan import NEGLIGIBLE, Plan
from jdbayes.posterior.target import Target

ACCEPTANCE = 0.83
# Iterations of each warm-up window. The preconditioner is refitted after all but the outer two.
WINDOWS = (8, 17, 75, 15)
# Seven longer steps could come full circle, and hide their U-turn.
LONGEST_STEP = 0.75
# A flight stands or falls by its end, so its steps are this share of a tree's.
FLYING_STEP = 0.85
DISPERSION = 1.5
PRECISION_DRAWS = 8


def compile_for(target: Target, placement: Placement) -> None:
    """Compile NUTS for grids shaped like this one, which may take as long as finding the mode."""
    place = placement.places(imputing=False)[0]
    z = np.zeros((placement.chains, target.space.size))[place.chains]
    for job in Group(target, [], z, place).compilations():
        job()


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the draws that every chain had made."""

    def __init__(self, draws: Draws) -> None:
        self.draws = draws


def _stacked(made: list[list[Draws]]) -> Draws:
    fewest = min(map(len, made))
    by_group = (jax.tree.map(lambda *rows: np.stack(rows, 1), *own[:fewest]) for own in made)
    return jax.tree.map(lambda *groups: np.concatenate(groups), *by_group)


class Chains:
    """Chains on `target`, dispersed about the plan's Laplace approximation.

    With a `flight`, a draw is the end of one trajectory about that long, and no tree is grown.
    """

    def __init__(
        self,
        target: Target,
        plan: Plan,
        placement: Placement,
        rng: np.random.Generator,
        tick: Callable[[int], object],
    ) -> None:
        self.plan, laplace = plan, plan.laplace
        starts, rngs = laplace.draws(placement.chains, rng, DISPERSION), rng.spawn(placement.chains)
        kind = ImputingGroup if isinstance(target.likelihood, ImputedSkeleton) else Group
        self.placement, places = placement, placement.places(kind is ImputingGroup)
        self.groups = [kind(target, rngs[own.chains], starts[own.chains], own) for own in places]
        self.tuning = Tuning.of(laplace.root)
        self.step_size, self.tick, self.acceptance = 0.2, tick, ACCEPTANCE
        self.target, self.quick = target, target.quickened().likelihood is not target.likelihood
        self.flight, self.refitted = 0.0, False
        # Compile each thing once, not on every thread at once.
        on_all_cores(lambda job: job(), self.groups[0].compilations())
        on_all_cores(kind.settle, self.groups)
        if kind is ImputingGroup:  # given the paths, the parameters are more tightly held
            modes = np.tile(laplace.mode, (len(self.groups[0].z), 1))
            at_mode = ImputingGroup(target, rng.spawn(len(modes)), modes, places[0])
            at_mode.settle()
            root = curvature_root(at_mode.evaluate, laplace.mode, np.asarray(at_mode.axes))
            self.tuning = Tuning.of(root)

    @property
    def _sampling_step(self) -> float:
        return FLYING_STEP * self.step_size if self.flight else safest_step(self.step_size)

    def _iterations(self, group: Group, tuning: Tuning, count: int, adapt: bool) -> Iterator[Draws]:
        step_size = np.full(len(group.z), self.step_size if adapt else self._sampling_step)
        for i in range(count):
            draw = group.advance(tuning, step_size)
            if adapt:
                stats = Stats(*draw.stats.T)
                excess = stats.acceptance_rate * (1 - stats.split_rate) - self.acceptance
                gain = np.exp(2 * excess / (i + 3) ** 0.6)
                step_size = np.minimum(gain * step_size, LONGEST_STEP)
            self.tick(len(group.z))
            yield draw

    def _limited(self, adapt: bool) -> Tuning:
        """The tuning, with the depth at which its trees stop."""
        if self.flight and not adapt:
            stride = min(round(self.flight / self._sampling_step), 2**MAX_TREE_DEPTH)
            return self.tuning._replace(deepest=np.int64(1), stride=np.int64(stride))
        deepest = MAX_TREE_DEPTH
        # A tree that comes full circle can miss its U-turn. Steps about double as they adapt.
        if self.refitted:
            deepest = depth_to_turn(min(self.step_size * (1 + adapt), LONGEST_STEP))
        return self.tuning._replace(deepest=np.int64(deepest))

    def run(self, count: int, adapt: bool = False) -> Draws:
        tuning = jax.device_put(self._limited(adapt))
        starts = [group.z for group in self.groups]
        made: list[list[Draws]] = [[] for _ in self.groups]
        try:
            in_turns([self._iterations(g, tuning, count, adapt) for g in self.groups], made)
        except KeyboardInterrupt:
            if adapt or not all(made):
                raise
            raise Interrupted(_stacked(made)) from None
        draws = self.placement.gathered(_stacked(made))
        if self.quick and not self._is_precise(draws):
            self.quick = False
            for group, start in zip(self.groups, starts, strict=True):
                group.z = start
            self.switch_to(self.target)
            return self.run(count, adapt)
        if adapt:
            settled = draws.named_stats()["step_size"][:, count // 3 :]
            self.step_size = float(np.exp(np.log(settled).mean()))
        return draws

    def _is_precise(self, draws: Draws) -> bool:
        """Whether the log density that was sampled in single precision is that in double."""
        if not np.ptp(draws.z, axis=1).any():  # then none was computed, or none was finite
            return False
        rows = thinned(np.dstack([draws.named_stats()["lp"], draws.z]), PRECISION_DRAWS)
        errors = np.array([row[0] + self.target.evaluate(row[1:])[0] for row in rows])
        # No mean shifts by more sds than the error's own sd. An offset only delays a chain's start.
        return bool(errors.std() < NEGLIGIBLE and abs(errors.mean()) < 1)

    def learn_from(self, draws: Draws, count: int) -> Draws:
        """Refit the preconditioner, then adapt the step size to it."""
        z, gradient = np.concatenate(draws.offset), np.concatenate(draws.gradient)
        self.tuning, self.refitted = self.tuning.refitted(z, gradient), True
        return self.run(count, adapt=True)

    def take_over(self, coarser: "Chains") -> Draws:
        """In place of `warm_up`, go on from chains on a coarser grid in the same space."""
        self.tuning, self.step_size, self.refitted = coarser.tuning, coarser.step_size, True
        for group, earlier in zip(self.groups, coarser.groups, strict=True):
            finite = np.isfinite([self.target.evaluate(z)[0] for z in earlier.z])
            group.z = np.where(finite[:, None], earlier.z, group.z)
        self.switch_to(self.target)
        return self.run(2 * WINDOWS[3], adapt=True).since(WINDOWS[3])

    def warm_up(self) -> Draws:
        """Returns the later draws of the longest window, which are already near the posterior."""
        self.run(WINDOWS[0], adapt=True)
        draws = self.learn_from(self.run(WINDOWS[1], adapt=True), WINDOWS[2])
        self.learn_from(draws, WINDOWS[3])
        return draws.since(WINDOWS[2] // 3)

    def warm_up_again(self, draws: Draws) -> None:
        """Learn from draws whose steps often failed, and take shorter steps."""
        self.acceptance = (1 + self.acceptance) / 2
        self.learn_from(draws, 3 * WINDOWS[3])

    def start_trading(self) -> None:
        for group in self.groups if can_trade(self.plan.space) else ():
            group.trades = group.trades or Trades(self.plan, group.rngs)

    def learn_to_hop(self, draws: Draws, quantities: Floats) -> None:
        hop = Hop.of(draws.z, quantities, self.tuning)
        for group in self.groups:
            group.hop = hop

    def switch_to(self, target: Target) -> None:
        """Carry on under a slightly different grid likelihood."""
        self.target = target
        for group in self.groups:
            group.aim_at(target, self.quick)
            group.settle()

    def stuck_intervals(self) -> int:
        imputations = [
            group.imputation for group in self.groups if isinstance(group, ImputingGroup)
        ]
        return stuck_intervals(imputations, self.placement.gathered) if imputations else 0
