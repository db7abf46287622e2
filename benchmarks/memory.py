"""Resident memory over 30 fits to different data. Run it under `taskset -c 0` too. Linux only."""

import resource
import warnings
from pathlib import Path

import jdbayes as jd
from benchmarks.cases import CASES

warnings.simplefilter("ignore", jd.ConvergenceWarning)  # the fits are short on purpose
case = CASES["double_well"]
for seed in range(1, 31):
    fit = jd.fit(case.simulate(2000, seed), dt=case.dt, chains=2, draws=100, progress=False)
    fit.summary()
    if seed == 1 or seed % 5 == 0:
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        print(f"after {seed} fits: {pages * resource.getpagesize() / 2**20:.0f} MB", flush=True)
