"""The Metropolis test, for chains along a leading axis that each have a generator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jdbayes.numerics import Floats

type Potential = Callable[[Floats], Floats]


def accepted(loss: Floats, rngs: list[np.random.Generator]) -> np.ndarray:
    return loss < [rng.exponential() for rng in rngs]


class State(NamedTuple):
    z: Floats
    potential: Floats

    def taking(self, tried: "State", taken: np.ndarray) -> "State":
        z = np.where(taken[:, None], tried.z, self.z)
        return State(z, np.where(taken, tried.potential, self.potential))
