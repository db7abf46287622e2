"""Time and memory of one sweep and one gradient of the skeleton. One length to a process."""

import argparse
import resource
import time

import jax
import numpy as np

import jdbayes as jd
from benchmarks.cases import CASES
from benchmarks.vector_cases import VECTOR_CASES
from jdbayes.inference.groups import ImputingGroup
from jdbayes.inference.placement import Place
from jdbayes.likelihoods.skeleton import ImputedSkeleton
from jdbayes.likelihoods.survey import survey
from jdbayes.observations import read
from jdbayes.posterior.target import Target

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("case", choices=CASES | VECTOR_CASES)
parser.add_argument("n", type=int)
parser.add_argument("--chains", type=int, default=1, help="how many advance together")
options = parser.parse_args()
case = (CASES | VECTOR_CASES)[options.case]


def milliseconds(job):
    times = []
    for _ in range(12):
        began = time.perf_counter()
        jax.block_until_ready(job())
        times.append(time.perf_counter() - began)
    return 1e3 * np.median(times) / options.chains


with jax.enable_x64(True):
    # The process and the rule for sub-steps are those of n = 5,000, so that only n differs.
    plan = jd.models.jump_diffusion().plan(read(case.simulate(5000, seed=5000), case.dt))
    z = np.tile(plan.laplace.mode, (options.chains, 1))
    theta, data = plan.laplace.target.theta(z), read(case.simulate(options.n, seed=5001), case.dt)
    seen = survey(plan.space, theta[0], *data.vectors, case.dt)
    likelihood = ImputedSkeleton.build(None, seen, seen.substeps(0.35))
    rngs = np.random.default_rng(0).spawn(options.chains)
    group = ImputingGroup(Target(plan.space, likelihood), rngs, z, Place(slice(None)))
    group.settle()
    sweep = milliseconds(lambda: group.imputation.sweep(theta))
    gradient = milliseconds(lambda: group.evaluate(z[0]))
print(
    f"{options.case}, n = {options.n} on {jax.devices()[0].device_kind}: "
    f"{likelihood.substeps().sum()} sub-steps; per chain, sweep {sweep:.1f} ms, gradient "
    f"{gradient:.1f} ms; {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB"
)
