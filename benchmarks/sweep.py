"""Seconds for each public call on a fit, the first time and again; and import time and memory."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
from numpyro.infer import MCMC, NUTS

import jdbayes as jd
from benchmarks.cases import CASES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="jump_diffusion")
parser.add_argument("--n", type=int, default=2000)
parser.add_argument("--case", default="dead_zone", choices=CASES)
options = parser.parse_args()
case, model = CASES[options.case], getattr(jd.models, options.model)()
paths, x = case.simulate(options.n, seed=4000), np.linspace(-2, 2, 50)
warnings.simplefilter("ignore", jd.ConvergenceWarning)


def fitted():
    return jd.fit(paths, model, dt=case.dt, progress=False)


@jax.enable_x64(True)
def stock_nuts(bound):
    mcmc = MCMC(NUTS(bound), num_warmup=200, num_samples=400, progress_bar=False)
    mcmc.run(jax.random.key(0))
    jax.block_until_ready(mcmc.get_samples())
    return mcmc


def saved_and_loaded(fit):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder, "fit.nc"))
        jd.load(path)


CALLS = {
    "summary": lambda fit: fit.summary(),
    "transition_logpdf": lambda fit: fit.transition_logpdf(0.0, x),
    "score": lambda fit: fit.score(paths[0]),
    "add_log_likelihood": lambda fit: fit.add_log_likelihood(),
    "forecast": lambda fit: fit.forecast(100),
    "stationary_density": lambda fit: fit.stationary_density(x),
    "add_predictive": lambda fit: fit.add_predictive(),
    "plot": lambda fit: plt.close(fit.plot()),
    "save": saved_and_loaded,
    "drift": lambda fit: fit.drift(x),
    "levy_density": lambda fit: fit.levy_density(x),
    "jump_rate": lambda fit: fit.jump_rate(),
    "jump_probability": lambda fit: fit.jump_probability(),
    "first_passage": lambda fit: fit.first_passage(2.0, 5.0),
    "mean_exit_time": lambda fit: fit.mean_exit_time(-3.0, 3.0, 0.0),
    "stable_states": lambda fit: fit.stable_states(),
    "impute": lambda fit: fit.impute(transitions=slice(100)),
}


def timed(name, call):
    seconds = []
    for _ in range(2):
        began, result = time.perf_counter(), call()
        seconds.append(time.perf_counter() - began)
    print(f"{name}: {seconds[0]:.1f}, {seconds[1]:.1f}", flush=True)
    return result


timed("import", lambda: subprocess.run([sys.executable, "-c", "import jdbayes"], check=True))
fit = timed("fit", fitted)
for name, call in CALLS.items():
    if hasattr(fit, name) and (name != "add_log_likelihood" or options.n <= 50_000):
        timed(name, lambda call=call: call(type(fit)(fit._run)))  # a new fit has nothing cached
print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
bound = timed("bind", lambda: model.bind(paths, dt=case.dt))
mcmc = timed("stock NUTS on it, 200 + 400 iterations", lambda: stock_nuts(bound))
timed("from_numpyro", lambda: jd.from_numpyro(bound, mcmc))
