"""Error of `Process.transition_logpdf` at simulated transitions, against independent answers."""

import numpy as np
import numpyro.distributions as dist

import jdbayes as jd
from benchmarks.cases import CASES, merton_logpdf, pairs


def show(name, error):
    print(f"| {name} | {np.abs(error).mean():.1e} | {np.abs(error).max():.1e} |", flush=True)


print("| case | mean error | largest error |\n|---|---|---|")
for name, case in CASES.items():
    x, y = pairs(case.simulate(2000, seed=500))
    show(name, case.process().transition_logpdf(x, y, case.dt) - case.logpdf(x, y, 1001))
for rate in (0.01, 1, 5):
    process = jd.Process(0.1, 0.5, rate, dist.Normal(0.4, 0.8))
    change = np.diff(process.simulate(2000, 1.0, seed=500))
    exact = merton_logpdf(change, 1.0, 0.1, 0.5, rate, 0.4, 0.8)
    show(f"Merton, rate x dt = {rate}", process.transition_logpdf(0.0, change, 1.0) - exact)
