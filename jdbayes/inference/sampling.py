"""From transitions to posterior draws: each likelihood in turn, and each mode."""

import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np
from tqdm.auto import tqdm

from jdbayes.batching import cores
from jdbayes.inference.attempt import Attempt
from jdbayes.inference.chains import compile_for
from jdbayes.inference.conjugate import draw_exactly
from jdbayes.inference.diagnostics import (
    ConvergenceWarning,
)
from jdbayes.inference.placement import Placement
from jdbayes.inference.run import Run
from jdbayes.likelihoods.skeleton import ImputedSkeleton
from jdbayes.limits import MOST_VALUES, check_size
from jdbayes.models.base import Model
from jdbayes.models.chain import MarkovChain
from jdbayes.observations import Transitions
from jdbayes.posterior.plan import Likelihood, Plan
from jdbayes.posterior.points import report_points
from jdbayes.posterior.report import reported
from jdbayes.posterior.target import Target


@jax.enable_x64(True)
def _compile_ahead(
    transitions: Transitions, likelihood: Likelihood, chains: Placement, start: Target
) -> None:
    """Compile what sampling will need while the main thread compiles and runs the mode search."""
    space = start.space
    reported(space, space.whitening.flat_loc[None, None], report_points(transitions, space.frame))
    if likelihood != "skeleton" and transitions.dimension == 1:
        compile_for(start, chains)


def _check_room(chains: Placement, draws: int | None, parameters: int) -> None:
    kept = chains.chains * (draws or 0) * 4 * parameters
    check_size("The numbers kept for the draws", kept, MOST_VALUES, "Ask for fewer draws.")


def _first_resolved(
    attempts: Iterable[tuple[Plan, Target]],
    chains: Placement,
    draws: int | None,
    seed: Any,
    bar: tqdm,
) -> Run:
    """Sample on each likelihood in turn, until one is fine enough or there are no more."""
    rng = np.random.default_rng(seed)
    # The attempt in hand, and the last one before it that made draws, by their numbers.
    latest: dict[int, Attempt] = {}

    def with_draws() -> list[tuple[int, Attempt]]:
        return [(number, own) for number, own in latest.items() if hasattr(own, "draws")][-1:]

    try:
        for number, (plan, target) in enumerate(attempts):
            _check_room(chains, draws, plan.space.size)
            coarser, latest = latest[number - 1].chains if number else None, dict(with_draws())
            latest[number] = attempt = Attempt(plan, target, chains, rng, bar, coarser)
            if not attempt.hopeless and attempt.complete(draws):
                break
        else:
            if attempt.hopeless:
                attempt.complete(draws)
            if draws is None:
                attempt.converge()
        return replace(attempt.result(), refinements=number)
    except KeyboardInterrupt:
        for number, attempt in with_draws():
            return replace(attempt.result(), refinements=number).with_checks(interrupted=True)
        raise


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

            def begun(target: Target) -> None:
                _check_room(chains, draws, target.space.size)
                if cores() > 1:  # the work is lost if the first grid will not do
                    compiler.submit(_compile_ahead, transitions, likelihood, chains, target)

            plan = model.plan(transitions, begun)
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
