"""The stationary law of a known process, as weighted states."""

from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jax import Array

from jdbayes.batching import over_draws
from jdbayes.likelihoods.scalar_density import fitted_axis, profile
from jdbayes.numerics import Floats
from jdbayes.outlook.generator import generator
from jdbayes.process import Known, Process

PILOT, NODES, SIMULATED = 400, 1024, 50_000


class LongRun(NamedTuple):
    states: Floats
    weights: Floats

    def condensed(self, count: int) -> "LongRun":
        """About so many states, which in one dimension are the means of neighbouring ones."""
        groups = np.arange(0, len(self.weights), max(len(self.weights) // count, 1))
        weights = np.add.reduceat(self.weights, groups)
        means = np.add.reduceat(self.weights * self.states[:, 0], groups) / weights
        return LongRun(
            means[:, None] if self.states.shape[1] == 1 else self.states[groups], weights
        )


def check_process(name: str, process: object) -> None:
    if not isinstance(process, Process):
        raise TypeError(f"{name} must be a jd.Process, such as fit.process(), not {process!r}.")


def _pilots(process: Process) -> tuple[list[Floats], float]:
    """Short paths from near and far, in case wells hold them apart, and their step."""
    path = np.zeros((1, d := process.coordinates()))
    for dt in 4.0 ** np.arange(-5, 7):  # until one step forgets much of the state
        path = process.simulate(PILOT, dt, start=path[-1], substeps=4)[PILOT // 4 :]
        if max(np.corrcoef(own[1:], own[:-1])[0, 1] for own in path.T) < 0.6:
            break
    else:
        raise ValueError("This process has no stationary law: nothing pulls it back.")
    paths = [path]
    for offset in np.kron([[-200], [-30], [30], [200]], np.diag(path.std(0))).reshape(-1, d):
        with suppress(FloatingPointError):  # the process need not be defined there
            far = process.simulate(PILOT, dt, start=path.mean(0) + offset, substeps=4)
            paths.append(far[-PILOT // 4 :])
    return paths, dt


def _rates(source: Known, theta: Array, nodes: Array) -> Array:
    return generator(source.dynamics(theta), nodes)


def _balanced(rates: Floats) -> Floats:
    """Grassmann, Taksar and Heyman's elimination. It never subtracts, so no barrier is too high."""
    for last in range(len(rates) - 1, 0, -1):
        rates[:last, last] /= rates[last, :last].sum()
        rates[:last, :last] += np.outer(rates[:last, last], rates[last, :last])
    mass = np.ones(len(rates))
    for node in range(1, len(rates)):
        mass[node] = mass[:node] @ rates[:node, node]
        mass[: node + 1] /= mass[: node + 1].sum()
    return mass


@lru_cache(8)
def long_run(process: Process) -> LongRun:
    """From the generator in one dimension, and otherwise from a long path."""
    paths, dt = _pilots(process)
    if (seen := np.vstack(paths)).shape[1] > 1:
        states = process.simulate(SIMULATED, dt, start=paths[0][-1], substeps=8)
        if any(((own < states.min(0)) | (own > states.max(0))).any(1).all() for own in paths):
            raise ValueError("This process has wells that no simulated path crosses between.")
        return LongRun(states, np.full(len(states), 1 / len(states)))
    source, none = Known.over(process, dt / 8), np.zeros(0)
    margin = 5 * paths[0].std() + 5 * profile(source, none, paths[0][:8, 0], dt).jumps.max()
    axis = fitted_axis(source, none, seen.min(), seen.max(), dt, np.full(2, margin))
    nodes = axis.nodes(NODES)[0]
    mass = _balanced(np.array(over_draws(_rates, source, none, nodes, batch=1)))
    return LongRun(nodes[mass > 1e-13, None], mass[mass > 1e-13])
