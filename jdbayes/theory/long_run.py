"""The stationary law of a known process, as weighted states."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jdbayes.numerics import Floats
from jdbayes.outlook.scalar import Scalar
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


@lru_cache(8)
def long_run(process: Process) -> LongRun:
    """From the generator in one dimension, and otherwise from a long path."""
    d = process.coordinates()
    path = np.zeros((1, d))
    for dt in 4.0 ** np.arange(-5, 7):  # until one step forgets much of the state
        path = process.simulate(PILOT, dt, start=path[-1], substeps=4)[PILOT // 4 :]
        if max(np.corrcoef(own[1:], own[:-1])[0, 1] for own in path.T) < 0.6:
            break
    else:
        raise ValueError("This process has no stationary law: nothing pulls it back.")
    if d > 1:
        states = process.simulate(SIMULATED, dt, start=path[-1], substeps=8)
        return LongRun(states, np.full(len(states), 1 / len(states)))
    scales = float(np.median(path)), 2 * path.std(), path.std()
    source = Known.over(process, dt / 8)
    nodes, mass = Scalar(source, np.zeros((1, 0)), *scales, NODES).stationary_masses()
    return LongRun(nodes[mass[0] > 1e-13, None], mass[0, mass[0] > 1e-13])
