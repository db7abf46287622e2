"""The likelihood of a model in discrete time, which is exact."""

from dataclasses import dataclass

import jax
import numpy as np
from jax import Array

from jdbayes.markov import Kernel
from jdbayes.numerics import Leaf, pad_to, round_up_finely
from jdbayes.observations import Transitions


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Pointwise:
    """Padding has no weight."""

    states: Leaf
    ends: Leaf
    weights: Leaf

    @classmethod
    def of(cls, data: Transitions) -> "Pointwise":
        size = round_up_finely(len(data), 64)
        weights = pad_to(np.ones(len(data)), size, 0.0)
        return cls(np.asfortranarray(pad_to(data.states, size)), pad_to(data.y, size), weights)

    def log_likelihood(self, kernel: Kernel) -> Array:
        return self.weights @ kernel.at(self.states).log_prob(self.ends)

    def regression(self, kernel: Kernel) -> tuple[Array, Array, Array]:
        """States, what the mean misses at each, and its precision."""
        mean, variance = kernel.at(self.states).moments()
        return self.states, (self.ends - mean)[:, None], self.weights / variance

    def describe(self) -> str:
        return "the exact density of each transition"
