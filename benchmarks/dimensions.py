"""Recovery, time and memory of the default fit in several dimensions. One case to a process."""

import argparse
import resource
import time

import jax
import numpy as np

import jdbayes as jd
from benchmarks.cases import pairs
from benchmarks.vector_cases import VECTOR_CASES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("case", choices=VECTOR_CASES)
parser.add_argument("--n", type=int, default=3000)
parser.add_argument("--seeds", type=int, nargs="+", default=[4000])
options = parser.parse_args()
case, device = VECTOR_CASES[options.case], jax.devices()[0]

for seed in options.seeds:
    paths = case.simulate(options.n, seed)
    began = time.perf_counter()
    fit = jd.fit(paths, dt=case.dt, seed=seed, progress=False)
    seconds, memory = (
        time.perf_counter() - began,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    print(f"{options.case} on {device.device_kind}: {seconds:.0f} s, {memory / 2**20:.1f} GB")
    if stats := device.memory_stats():
        print(f"   {stats['peak_bytes_in_use'] / 2**30:.1f} GB on the device")
    print("  ", *fit.summary().attrs["notes"][-3:])

    states = pairs(paths)[0]
    drift, truth = fit.drift(states).values, case.drift(states, np)
    low, high = np.quantile(drift, [0.05, 0.95], axis=(0, 1))
    roots, true_roots = (
        fit.sigma(states[::10]).values,
        case.noise(states[::10], np)[:, None, None] * case.sigma,
    )
    matrices = (roots @ roots.mT).mean((0, 1)), true_roots @ true_roots.mT
    sizes = np.linalg.norm(case.jumps(100_000, np.random.default_rng(0)), axis=1)
    large = 1.5 * fit.edge.max() if options.case == "oscillator" else np.quantile(sizes, 0.02)
    rates = fit.jump_rate(above=large).values / (case.rate * np.mean(sizes > large))
    figures = {
        "drift error": np.linalg.norm(drift.mean((0, 1)) - truth) / np.linalg.norm(truth),
        "drift in band": np.mean((low < truth) & (truth < high)),
        "diffusion matrix error": np.linalg.norm(np.subtract(*matrices))
        / np.linalg.norm(matrices[1]),
        "large jumps' rate error": rates.mean() - 1,
        "its sd": rates.std(),
        "rate beyond the edge over the total": fit.jump_rate().values.mean() / case.rate,
    }
    print("  ", ", ".join(f"{name} {value:.1%}" for name, value in figures.items()), flush=True)
