"""Does the default fit recover known truths at n = 5,000? Each row averages over seeds."""

import argparse
import time

import numpy as np
import pandas as pd

import jdbayes as jd
from benchmarks.cases import CASES, HELD_OUT
from benchmarks.untidy import UNTIDY


def covered(draws, truth):
    low, high = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    return np.mean((low <= truth) & (truth <= high))


def forecast_coverage(fit, case, starts):
    """The true chance of the 90% intervals at 1 and at 20 steps, averaged over the starts."""
    paths = np.stack([fit.forecast(20, start, seed) for seed, start in enumerate(starts)], axis=-1)
    ends = np.quantile(paths, [0.05, 0.95], axis=(0, 1))
    dt = fit.transitions.dt
    return {
        f"forecast {h} in band": np.diff(case.cdf(starts, ends[:, h - 1], h * dt), axis=0).mean()
        for h in (1, 20)
    }


def study(case, seed):
    paths, timing = UNTIDY[options.seen](case, 5000, seed)
    began = time.perf_counter()
    fit = jd.fit(paths, **timing, seed=seed, progress=False)
    seconds, x = time.perf_counter() - began, fit.transitions.x
    states, large = np.quantile(x, np.linspace(0.02, 0.98, 48)), 1.5 * fit.edge
    sigma, rates = fit.sigma(states), fit.jump_rate(states, above=large)
    # Jumps within the hole count as drift and sigma.
    hidden = [case.at("rate", states) * case.within(fit.edge, power) for power in (1, 2)]
    true_sigma = np.sqrt(case.at("sigma", states) ** 2 + hidden[1])
    true_rates = case.at("rate", states) * case.share_above(large)
    row = {
        "converged": fit.diagnostics.converged,
        "drift in band": covered(fit.drift(states), case.at("drift", states) + hidden[0]),
        "sigma in band": covered(sigma, true_sigma),
        "sigma error": np.abs(sigma.mean(("chain", "draw")).values / true_sigma - 1).mean(),
    }
    row["false alarm"] = bool(fit.check().problems)
    if options.forecasts:
        row |= forecast_coverage(fit, case, np.quantile(x, [0.1, 0.3, 0.5, 0.7, 0.9]))
    if true_rates.any():
        overall = case.at("rate", x).mean() * case.share_above(large)
        row["rate in band"] = covered(rates, true_rates)
        row["rate error"] = abs(float(fit.jump_rate(above=large).mean()) / overall - 1)
        row["rate(x) error"] = (
            np.abs(rates.mean(("chain", "draw")).values - true_rates).mean() / overall
        )
    else:
        row["jump probability"] = float(fit.jump_probability().mean())
    print(f"  seed {seed}:", *(f"{value:.3g}" for value in (*row.values(), seconds)), flush=True)
    return row | {"seconds": seconds}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cases", nargs="*", default=list(HELD_OUT))
parser.add_argument("--seeds", type=int, default=20)
parser.add_argument("--first-seed", type=int, default=1000)
parser.add_argument("--seen", choices=UNTIDY, default="even", help="how the series is observed")
parser.add_argument("--forecasts", action="store_true", help="judge forecast intervals too")
options = parser.parse_args()
tables = []
for number, name in enumerate(options.cases):
    # Cases that shared their seeds would share their luck, and pooling them would gain little.
    seeds = options.first_seed + number * options.seeds + np.arange(options.seeds)
    rows = pd.DataFrame([study(CASES[name], seed) for seed in seeds.tolist()]).astype(float)
    tables.append(rows)
    figures = [f"{column} {rows[column].mean():.3f} ± {rows[column].sem():.3f}" for column in rows]
    print(f"{name}: {', '.join(figures)}, slowest {rows.seconds.max():.0f}", flush=True)
bands = pd.concat(tables).filter(regex="^(drift|sigma|rate) in band")
print(f"pooled: {bands.mean().round(3).to_dict()}; all {bands.mean().mean():.3f}")
