"""Whole `jd.fit` calls against the baseline, side by side in one new process."""

import argparse
import resource
import time

import jax
import numpy as np
from numpyro.diagnostics import effective_sample_size

import jdbayes as jd
from benchmarks import baseline
from benchmarks.cases import CASES, pairs
from jdbayes.batching import cores

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("case", nargs="?", default="double_well", choices=CASES)
parser.add_argument("--long", type=int, metavar="N", help="only fit so many points")
parser.add_argument(
    "--skeleton", action="store_true", help="the skeleton against 8 sub-steps, at n = 1,000"
)
parser.add_argument("--draws", type=int, default=2000, help="of the baseline, with --skeleton")
parser.add_argument(
    "--seeds", type=int, nargs="+", default=range(4101, 4105), help="of the later calls' series"
)
options = parser.parse_args()
case, compilations = CASES[options.case], []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, *_, **__: compilations.append(event.endswith("backend_compile_duration"))
)


def timed_fit(label, paths, likelihood="auto"):
    compilations.clear()
    began = time.perf_counter()
    fit = jd.fit(paths, dt=case.dt, likelihood=likelihood, progress=False)
    seconds, compiled = time.perf_counter() - began, sum(compilations)
    x, y = pairs(paths)
    states, large = baseline.monitored(x, y)
    kept = np.dstack([fit.drift(states), fit.sigma(states[4]), fit.jump_rate(above=large)])
    rate = case.at("rate", x).mean() * case.share_above(large)
    truth = np.r_[case.at("drift", states), case.at("sigma", states[4]), rate]
    speed = effective_sample_size(kept).min() / seconds / cores()
    print(f"{label}: {seconds:.1f} s, {compiled} compilations, {speed:.0f} ESS per second and core")
    print("  ", *fit.summary().attrs["notes"][-3:])
    print("   error in sds:", ((kept.mean((0, 1)) - truth) / kept.std((0, 1))).round(1), flush=True)
    return seconds, speed, truth


def timed_baseline(paths, truth, substeps, schedule):
    for draws in schedule:
        seconds, kept = baseline.run(*pairs(paths), case.dt, draws, substeps)
        ess = effective_sample_size(kept).min()
        print(
            f"baseline, {draws} draws: {seconds:.0f} s, ESS {ess:.0f}, {ess / seconds:.3f} a second"
        )
        print(
            "   error in sds:",
            ((kept.mean((0, 1)) - truth) / kept.std((0, 1))).round(1),
            flush=True,
        )
        if ess >= 100:
            break
    return seconds, ess / seconds


if options.long:
    timed_fit(f"first call, n = {options.long:,}", case.simulate(options.long, 3000, length=1000))
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
elif options.skeleton:
    paths = case.simulate(1000, seed=3003)
    _, speed, truth = timed_fit("first call", paths, "skeleton")
    theirs = timed_baseline(paths, truth, 8, [options.draws])[1]
    print(f"{speed / theirs:.0f} times the baseline's ESS per second and core")
else:
    first = timed_fit("first call", case.simulate(5000, seed=3001))[0]
    rows = []
    for seed in options.seeds:
        paths = case.simulate(5000, seed)
        _, speed, truth = timed_fit("later call", paths)
        seconds, theirs = timed_baseline(paths, truth, 1, [500, 1000, 2000])
        rows.append((speed / theirs, first / seconds))
    ratio, share = np.exp(np.log(rows).mean(0))
    each = np.round(rows)[:, 0]
    print(f"later calls: {ratio:.0f} times the baseline's ESS per second and core, from {each}")
    print(f"first call: {share:.2f} of the baseline's time")
