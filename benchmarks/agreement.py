"""Skeleton against grid: differences of posterior means, in posterior sds."""

import argparse
import time

import arviz as az
import numpy as np

import jdbayes as jd
from benchmarks.cases import CASES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("series", choices=["henry_hub", *CASES])
parser.add_argument("--n", type=int, default=5000)
parser.add_argument("--draws", type=int, help="of each skeleton chain; by default, until converged")
options = parser.parse_args()
if options.series == "henry_hub":
    data, dt = [np.log(jd.datasets.henry_hub())], None
else:
    data, dt = CASES[options.series].simulate(options.n, seed=2000), CASES[options.series].dt
states = np.nanquantile(
    np.concatenate(data), [0.001, 0.005, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.995, 0.999]
)

results = []
for likelihood in ("grid", "skeleton"):
    began = time.perf_counter()
    draws = options.draws if likelihood == "skeleton" else None
    fit = jd.fit(data, dt=dt, likelihood=likelihood, draws=draws, progress=False)
    seconds, described = time.perf_counter() - began, fit.idata.attrs["likelihood"]
    print(f"{described}: {seconds:.0f} s, {fit.diagnostics}", flush=True)
    sizes = fit.edge * np.array([1, 1.5, 2, 3])
    results.append(
        [fit.drift(states), fit.sigma(states), fit.jump_rate(states), fit.jump_rate(above=sizes)]
    )

np.set_printoptions(precision=2, suppress=True, linewidth=120)
print("states", states)
for grid, skeleton in zip(*results, strict=True):
    sd = grid.std(("chain", "draw")).values
    gap = (skeleton.values.mean((0, 1)) - grid.values.mean((0, 1))) / sd
    error = (
        np.hypot(*(az.mcse(draws.to_dataset())[draws.name].values for draws in (grid, skeleton)))
        / sd
    )
    print(f"{grid.name} by {grid.dims[-1]}: {gap}, Monte Carlo error up to {error.max():.2f}")
