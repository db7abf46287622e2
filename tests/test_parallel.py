"""Chains on several devices and processes, and many series through an executor."""

import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import jdbayes as jd
from jdbayes.compiled_code import compiled
from tests.helpers import ROOT, exact_ou, moments

pytestmark = pytest.mark.filterwarnings("ignore::jdbayes.ConvergenceWarning")
PATH = exact_ou(np.arange(100), 0.5, 1.0, seed=0)

CHAINS = """
import sys, jax, numpy as np, jdbayes as jd
from tests.helpers import exact_ou
jax.distributed.initialize(sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1])
path = exact_ou(np.arange(100), 0.5, 1.0, seed=0)
fit = jd.fit(path, jd.models.ar1(), draws=40, progress=False, devices=jax.devices())
np.savez(sys.argv[3], theta=fit.idata.posterior.theta, devices=len(jax.devices()))
"""
INTERVALS = """
import sys, jax, numpy as np, numpyro.distributions as dist, jdbayes as jd
from jdbayes.inference.chains import Chains
path, advance = np.load(sys.argv[1]), Chains.run
def run(chains, *arguments, **options):
    slots = chains.groups[0].target.likelihood.layout.h
    assert [len(shard.data) for shard in slots.addressable_shards] == 2 * [len(slots) // 2]
    return advance(chains, *arguments, **options)
Chains.run = run
model = jd.models.diffusion(drift=lambda x: -x / 2, sigma=dist.LogNormal())
fit = jd.fit(path, model, likelihood="skeleton", chains=1, draws=500, devices=jax.devices())
np.save(sys.argv[1], fit.idata.posterior.sigma_value)
"""


def start(script, *arguments):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-W", "ignore", "-c", script, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, env=environment)


def finish(*processes):
    try:
        assert [process.wait(300) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()


def test_two_processes_with_two_devices_each_make_the_draws_of_one(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    finish(*(start(CHAINS, address, i, tmp_path / str(i)) for i in range(2)))
    alone = jd.fit(PATH, jd.models.ar1(), draws=40, progress=False).idata.posterior.theta
    for saved in (np.load(tmp_path / f"{i}.npz") for i in range(2)):
        assert saved["devices"] == 4
        assert_allclose(saved["theta"], alone, rtol=1e-6)


@pytest.mark.slow
def test_intervals_shared_between_devices_give_the_exact_posterior(tmp_path):
    np.save(file := tmp_path / "values.npy", PATH)
    finish(start(INTERVALS, file))
    sigma, draws = np.linspace(0.5, 2, 400)[:, None], np.load(file)
    logs = stats.norm.logpdf(PATH[1:], np.exp(-0.5) * PATH[:-1], sigma * np.sqrt(1 - np.exp(-1)))
    mass = special.softmax(logs.sum(1, keepdims=True) + stats.lognorm.logpdf(sigma, 1))
    mean, sd = moments(mass, sigma=sigma)["sigma"]
    assert abs(draws.mean() - mean) < 4 * az.mcse(draws) + 0.1 * sd


def test_a_series_that_fails_on_a_cluster_loses_none_of_the_others():
    series = {"first": PATH, "flat": np.ones(50), "second": 2 * PATH}
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
        pytest.warns(UserWarning, match=r"\['flat'\]"),
    ):
        fits = jd.fit_many(series, jd.models.ar1(), executor=client.get_executor(), seed=3)
    assert "is constant" in str(fits["flat"])
    here = jd.fit_many([PATH, 2 * PATH], jd.models.ar1(), seed=3)
    for i, name in enumerate(["first", "second"]):
        assert_array_equal(fits[name].forecast(2), here[i].forecast(2))


def test_ctrl_c_keeps_the_fits_that_were_made(monkeypatch):
    def fit(data, model, **options):
        if len(data) < len(PATH):
            raise KeyboardInterrupt
        return jd.fit(data, model, **options)

    monkeypatch.setattr("jdbayes.many.fit", fit)
    with pytest.warns(UserWarning, match=r"\[1, 2\]"):
        fits = jd.fit_many([PATH, PATH[:50], PATH], jd.models.ar1())
    assert [type(own).__name__ for own in fits.values()] == ["MarkovFit", *2 * ["CancelledError"]]


def test_bad_requests_fail_at_once():
    with pytest.raises(TypeError, match="chain"):
        jd.fit_many([PATH], chain=2)
    with pytest.raises(TypeError, match=r"jax.devices\(\)"):
        jd.fit(PATH, devices=2)


def test_threads_take_turns_to_trace():
    """Or they race for JAX's caches, and a seed's draws differ between processes."""
    events = []

    def slow(x):
        events.append("begun")
        time.sleep(0.1)
        events.append("ended")
        return x

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(compiled(slow), [np.zeros(1), np.zeros(2)]))
    assert events == 2 * ["begun", "ended"]
