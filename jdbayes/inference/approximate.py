"""Rough fits: a normal in the whitened coordinates, judged by how its importance weights tail."""

from dataclasses import replace
from typing import Literal

import numpy as np
import optax
from scipy.special import softmax

from jdbayes.batching import on_all_cores
from jdbayes.compiled_code import compiled
from jdbayes.inference.diagnostics import MAX_PARETO_K
from jdbayes.inference.run import Run
from jdbayes.models.base import Model
from jdbayes.numerics import Floats
from jdbayes.observations import Transitions
from jdbayes.posterior.mode import Laplace
from jdbayes.posterior.plan import Shift

type Approximation = Literal["laplace", "svi"]

DRAWS = 1000
SVI_STEPS, SVI_PAIRS = 150, 3
# In the current normal's own coordinates, plain gradient descent is natural gradient descent.
_DESCENT = optax.chain(
    optax.clip_by_global_norm(5.0), optax.sgd(optax.cosine_decay_schedule(0.15, SVI_STEPS, 0.05))
)
_update = compiled(_DESCENT.update, tiny=True)


def _variational(laplace: Laplace, rng: np.random.Generator) -> Laplace:
    """The full-rank normal that maximises the evidence lower bound, from a start at `laplace`."""
    target, mean, root = laplace
    state = _DESCENT.init((mean, root))
    for _ in range(SVI_STEPS):
        noise = rng.standard_normal((SVI_PAIRS, len(mean)))
        noise = np.vstack([noise, -noise])
        slopes = np.array([target.evaluate(z)[1] for z in mean + noise @ root.T])
        # Less the normal's own slope, the estimate has no noise once the two densities agree.
        excess = np.nan_to_num(slopes @ root - noise, posinf=0.0, neginf=0.0)
        moment = excess.T @ noise / len(noise)
        moves, state = _update((excess.mean(0), (moment + moment.T) / 4), state)
        shift, stretch = map(np.asarray, moves)
        mean, root = mean + root @ shift, root + root @ stretch
    return Laplace(target, mean, root)


def _pareto_k(log_weights: Floats) -> tuple[Floats, float]:
    from arviz_stats.base import array_stats  # sampling does without ArviZ

    smoothed, k = array_stats.psislw(log_weights.max() - log_weights)
    return smoothed, float(k)


def approximate(
    model: Model,
    data: Transitions,
    method: Approximation,
    chains: int,
    draws: int | None,
    seed: int,
) -> Run:
    rng, plan = np.random.default_rng(seed), model.plan(data)
    if not plan.space.whitening.free.all():
        raise ValueError("A net prior has no gradient, so it has no rough fit. Leave out method=.")
    target, mean, root = plan.rough() if method == "laplace" else _variational(plan.rough(), rng)
    count = chains * (draws or -(-DRAWS // chains))
    noise = rng.standard_normal((max(count, DRAWS), len(mean)))
    z = mean + noise @ root.T
    density = -np.array(on_all_cores(lambda draw: target.evaluate(draw)[0], z))
    possible = np.flatnonzero(np.isfinite(density))
    log_weights, k = _pareto_k((density + (noise**2).sum(1) / 2)[possible])
    # Weights that can be trusted correct the draws. Systematic resampling repeats the fewest.
    weights = softmax(log_weights * (k <= MAX_PARETO_K))
    picks = np.searchsorted(np.cumsum(weights), (np.arange(count) + rng.random()) / count)
    kept = possible[rng.permutation(picks)].reshape(chains, -1)
    stats = {"lp": density[kept], "diverging": np.zeros(kept.shape, bool)}
    run = Run.of(plan, target, z[kept], target.theta(z[kept]), stats)
    checks = {"max_rhat": np.nan, "min_ess": min(1 / (weights @ weights), count)}
    checks |= {"approximation": method, "pareto_k": k, "shift": Shift(np.nan, 0.0)}
    return replace(run, transitions=data).with_checks(**checks)
