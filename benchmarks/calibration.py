"""Simulation-based calibration: a truth from the prior has a uniform rank in its posterior.

The priors ignore the data. One Euler step is the control, which must fail.
"""

import argparse
import warnings
from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import stats

import jdbayes as jd
from jdbayes.batching import over_draws
from jdbayes.posterior.target import Space
from jdbayes.results.predictive import prior_draws
from jdbayes.simulation import advance

DT, RANKS, BINS = 0.5, 39, 8
DRIFT = jd.priors.Formula(
    lambda x, shift, pull, bend: shift - pull * x - bend * jax.numpy.tanh(x),
    shift=dist.Normal(0, 0.3),
    pull=dist.LogNormal(-0.3, 0.3),
    bend=dist.Normal(0, 0.5),
)
JUMPS = jd.models.jump_diffusion(
    drift=DRIFT,
    sigma=dist.LogNormal(-0.4, 0.2),
    rate=dist.Gamma(6, 20),
    sizes=dist.Normal(2.2, 0.4),
)
MIXTURE = jd.models.dependent_mixture(components=2, scale=1.0, domain=(-5, 5))
# The model that makes the series, the one that is fitted, its options, and the series' length.
STUDIES = {
    "grid": (JUMPS, JUMPS, {"likelihood": "grid", "draws": 160}, 100),
    "skeleton": (JUMPS, JUMPS, {"likelihood": "skeleton", "draws": 400}, 60),
    "euler": (JUMPS, jd.theory.one_euler_step(JUMPS), {"draws": 160}, 100),
    "dependent_mixture": (MIXTURE, MIXTURE, {"draws": 400}, 100),
}


def path_of(space, theta, key, steps):
    process = space.dynamics(theta)

    def later(x, key):
        return 2 * (advance(process, x, DT, 64, key),)

    return jax.lax.scan(later, np.zeros(1), jax.random.split(key, len(steps)))[1][:, 0]


def quantities(fit, path):
    """By draw."""
    values = {"log likelihood": fit.transition_logpdf(path[:-1], path[1:]).sum("pair")}
    if isinstance(fit, jd.MarkovFit):
        pairs = (-1, -1), (0, 0), (0, 1.5), (1, 0)
        return values | {f"log f({y} | {x})": fit.transition_logpdf(x, y) for x, y in pairs}
    values |= {f"drift({x})": fit.drift(x) for x in (-1, 0, 2)}
    return values | {"sigma": fit.sigma(0), "jump rate": fit.jump_rate(0, above=0)}


def ranks(model, options, theta, path, seed):
    fit = jd.fit(path, model, dt=DT, tick=0, chains=1, seed=seed, progress=False, **options)
    draws = fit._run.theta[0, np.linspace(0, options["draws"] - 1, RANKS).astype(int)]
    both = type(fit)(replace(fit._run, theta=np.vstack([theta, draws])[None]))
    return {name: int((v[0, 1:] < v[0, 0]).sum()) for name, v in quantities(both, path).items()}


@jax.enable_x64(True)
def study(name, replicates, seed):
    source, model, options, n = STUDIES[name]
    made_up = source.read(np.random.default_rng(0).normal(size=100), "auto", DT)
    space, rows = Space.non_centred(source, source.measure(made_up)), []
    theta = prior_draws(space, (replicates,), 2 * seed)
    paths = over_draws(path_of, space, theta, np.zeros(n), seed=2 * seed + 1)
    for i, path in enumerate(paths):
        rows.append(ranks(model, options, theta[i], np.append(0, path), seed * replicates + i))
        if len(rows) % 50 == 0 or len(rows) == replicates:
            counts = {
                k: np.bincount(v * BINS // (RANKS + 1), minlength=BINS)
                for k, v in pd.DataFrame(rows).items()
            }
            tests = [f"{k} {stats.chisquare(v).pvalue:.2g}" for k, v in counts.items()]
            print(f"{name}, {len(rows)} replicates, p-values: {', '.join(tests)}", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("studies", nargs="*", default=list(STUDIES), help=", ".join(STUDIES))
parser.add_argument("--replicates", type=int, default=200)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
warnings.simplefilter("ignore", jd.ConvergenceWarning)  # one short chain never passes
for each in arguments.studies:
    study(each, arguments.replicates, arguments.seed)
