"""How much mass a prior has near a truth, and a normal kernel in a set of marks."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike
from scipy import stats

from jdbayes.arguments import check_count, check_positive
from jdbayes.batching import over_draws
from jdbayes.models import Model
from jdbayes.numerics import Floats
from jdbayes.posterior.coordinates import log_prior
from jdbayes.posterior.target import Space
from jdbayes.process import Known, Process
from jdbayes.results.predictive import prior_draws
from jdbayes.theory.divergence import rates_at
from jdbayes.theory.long_run import check_process, long_run

RUNS, MOVES, KEPT, MOST_LEVELS = 5, 12, 0.3, 200


class Mass(NamedTuple):
    """The error is that between independent runs. `least_rate` is the smallest R that was met."""

    mass: float
    standard_error: float
    least_rate: float


def _rate_and_prior(space: Space, theta: Array, truth: Known, x: Array, weights: Array) -> Array:
    process = space.process(theta)
    rate = weights @ jax.vmap(lambda state: rates_at(truth.process, process, state)[0])(x)
    return jnp.stack(
        [jnp.where(jnp.isnan(rate), jnp.inf, rate), log_prior(space.model, space.frame, theta)]
    )


def _splitting(
    space: Space, theta: Floats, radius: float, seed: int, *truth: object
) -> tuple[float, float]:
    """Narrow the neighbourhood in stages, and after each move the draws about within it."""
    rng, centre, spread = np.random.default_rng(seed), theta.mean(0), theta.std(0) + 1e-300

    def evaluate(z: Floats) -> Floats:
        """R, and the log of the prior over the normal that the moves preserve."""
        found = over_draws(_rate_and_prior, space, centre + spread * z, *truth, abreast=True)
        return found + np.outer((z**2).sum(1) / 2, [0, 1])

    mass, stride, values = 1.0, 0.6, evaluate(z := (theta - centre) / spread)
    for _ in range(MOST_LEVELS if space.whitening.free.all() else 0):
        level = np.quantile(values[:, 0], KEPT, method="higher")
        if level < radius or not len(kept := np.flatnonzero(values[:, 0] < level)):
            break
        mass, picks = mass * len(kept) / len(z), np.resize(rng.permutation(kept), len(z))
        z, values, widths = z[picks], values[picks], z.std(0)
        for _ in range(MOVES):
            step = np.minimum(stride * widths * rng.random((len(z), 1)), 1)
            found = evaluate(
                tried := np.sqrt(1 - step**2) * z + step * rng.standard_normal(z.shape)
            )
            moved = (found[:, 0] < level) & ((values - found)[:, 1] < rng.exponential(size=len(z)))
            z[moved], values[moved] = tried[moved], found[moved]
            stride *= np.exp((moved.mean() - 0.35) / 2)
    return mass * np.mean(values[:, 0] < radius), values[:, 0].min()


@jax.enable_x64(True)
def prior_mass(
    model: Model, truth: Process, radius: float, dt: float = 1.0, draws: int = 500, seed: int = 0
) -> Mass:
    """The prior probability that `kl_rate(truth, process)` is under `radius`.

    Splitting reaches very small masses, with `draws` in each of five runs. The members of a net
    cannot be moved so, and are only counted. A prior that takes its scales from the data takes them
    from a path of the truth at steps of dt.
    """
    check_process("truth", truth)
    radius, draws = check_positive("radius", radius), check_count("draws", draws, 20)
    states = long_run(truth).condensed(64)
    path = truth.simulate(1000, dt, seed, start=states.states[states.weights.argmax()])
    space = Space.non_centred(model, model.measure(model.read(path, "auto", dt)))
    runs = enumerate(prior_draws(space, (RUNS, draws), seed), RUNS * seed)
    masses, least = np.transpose(
        [_splitting(space, own, radius, i, Known(truth), *states) for i, own in runs]
    )
    return Mass(float(masses.mean()), float(stats.sem(masses)), float(least.min()))


def shell_mass(mean: ArrayLike, precision: float, inner: float, outer: float) -> float:
    """The mass of a round normal kernel between two spheres about the origin."""
    law = stats.ncx2(
        np.size(mean), check_positive("precision", precision) * np.sum(np.asarray(mean) ** 2)
    )
    return float(law.cdf(precision * outer**2) - law.cdf(precision * inner**2))
