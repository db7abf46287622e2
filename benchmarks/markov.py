"""The models in discrete time: convergence and cost, the choice of lags, the geyser, and speed."""

import argparse
import time

import jax
import numpy as np
import numpyro
import pandas as pd
from numpyro.infer import MCMC, NUTS, init_to_median
from scipy import stats

import jdbayes as jd
from benchmarks.markov_cases import CASES, kernel_estimate
from jdbayes.batching import cores
from jdbayes.inference.diagnostics import rhat_and_ess
from jdbayes.posterior.report import columns, reported

FITTED = {
    "ar1": ["linear"],
    "nonlinear_ar": ["sine"],
    "softmax_mixture": ["switching"],
    "stationary_mixture": ["linear"],
    "exponential_mixture": ["waiting"],
    "dependent_mixture": ["switching", "heavy"],
}


def timed_fit(data, model):
    began = time.perf_counter()
    return jd.fit(data, model, progress=False), time.perf_counter() - began


def convergence(options):
    for name in options.models:
        for case, n in ((case, n) for case in FITTED[name] for n in options.sizes):
            fit, seconds = timed_fit(CASES[case].simulate(n, seed=100), getattr(jd.models, name)())
            new = CASES[case].simulate(3000, seed=101)
            kl = float((CASES[case].logpdf(new) - fit.score(new)).mean())
            print(f"{name}, {case}, n = {n}: {seconds:.0f} s, KL {kl:.4f},", end=" ")
            print(f"{fit._run.space.frame.used:.0f} components, {fit.diagnostics}", flush=True)


def lags(options):
    case = CASES["ricker"]
    for seed in range(100, 100 + options.seeds):
        path, new = case.simulate(300, seed), case.simulate(3000, seed + 1000)
        fit, truth = timed_fit(path, jd.models.dependent_mixture(order=3))[0], case.logpdf(new)[1:]
        ours, theirs = (
            np.mean(truth - s) for s in (fit.score(new).values, kernel_estimate(path, 3)(new))
        )
        effects = fit.idata.posterior.lag_effect.mean(("chain", "draw")).values.round(2)
        print(f"KL {ours:.3f}, kernel {theirs:.3f}; lags {effects}; {fit.diagnostics}", flush=True)


def geyser(options):
    """Each fifth of the transitions is held out in turn."""
    waits, scores = pd.read_csv(options.geyser)["waiting"].to_numpy(float), []
    for held in np.array_split(np.arange(len(waits) - 1), 5):
        new, rest = waits[held[0] : held[-1] + 2], [waits[: held[0] + 1], waits[held[-1] + 1 :]]
        fit = timed_fit([path for path in rest if len(path) > 1], jd.models.dependent_mixture())[0]
        scores.append([fit.score(new).values, kernel_estimate(rest, 1)(new)])
        print(fit.diagnostics, flush=True)
    ours, theirs = np.hstack(scores)
    print(f"{ours.mean():.3f}, kernel {theirs.mean():.3f}, lead ± {stats.sem(ours - theirs):.3f}")


@jax.enable_x64(True)
def stock_nuts(fit):
    """The same prior, with the fit's number of components, and NumPyro's default adaptation."""
    space, data = fit._run.space, fit.transitions

    def model():
        numpyro.factor(
            "data", space.model.prior(space.frame).at(data.states).log_prob(data.y).sum()
        )

    began = time.perf_counter()
    mcmc = MCMC(
        NUTS(model, init_strategy=init_to_median),
        num_warmup=300,
        num_samples=400,
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0))
    sites = {name: np.asarray(draws) for name, draws in mcmc.get_samples().items()}
    seconds = time.perf_counter() - began
    theta = np.hstack([sites[name].reshape(400, -1) for name in sorted(space.whitening.loc)])
    ess = rhat_and_ess(columns(reported(space, theta[None], fit._run.points)))[1].min()
    return seconds, ess


def speed(options):
    for n in options.sizes:
        first = timed_fit(CASES["switching"].simulate(n, seed=102), jd.models.dependent_mixture())[
            1
        ]
        fit, seconds = timed_fit(
            CASES["switching"].simulate(n, seed=103), jd.models.dependent_mixture()
        )
        ours, (taken, ess) = fit.diagnostics.min_ess / seconds / cores(), stock_nuts(fit)
        print(
            f"n = {n}: {first:.0f} s, then {seconds:.1f} s and {ours:.1f} ESS per second and core"
        )
        print(
            f"  stock: {taken:.0f} s, {ess / taken:.2f}; ratio {ours * taken / ess:.1f}", flush=True
        )


STUDIES = {study.__name__: study for study in (convergence, lags, geyser, speed)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("study", choices=STUDIES)
parser.add_argument("--models", nargs="+", default=list(FITTED))
parser.add_argument("--sizes", type=int, nargs="+", default=[300, 10_000])
parser.add_argument("--seeds", type=int, default=5)
parser.add_argument("--geyser", help="the CSV file that models/dependent_mixture.py describes")
arguments = parser.parse_args()
STUDIES[arguments.study](arguments)
