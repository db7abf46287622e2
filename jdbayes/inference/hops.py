"""Moves straight along the direction that most holds back a reported quantity.

There the posterior may have two modes, and a trajectory seldom gets from one to the other. A hop
goes to another quantile of the draws so far, for one evaluation of the likelihood.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from jdbayes.inference.metropolis import Potential, State, accepted
from jdbayes.inference.tuning import Tuning, shrunk_covariance
from jdbayes.numerics import Floats

# A direction's slowness is judged by how much it changes over so many iterations.
LAG = 2
RANKS = np.linspace(0, 1, 17)


class Hop(NamedTuple):
    """z @ `reading` is the place along `direction`, where the draws have these `quantiles`."""

    reading: Floats
    direction: Floats
    quantiles: Floats

    @classmethod
    def of(cls, z: Floats, quantities: Floats, tuning: Tuning) -> "Hop":
        """From draws (chain, draw, ...). What they leave unsure is taken from the tuning."""
        root, whiten = tuning.root / tuning.frequency, tuning.inverse_root.T * tuning.frequency
        v, scores = z @ whiten, np.concatenate(quantities - quantities.mean((0, 1)))
        changes = (v[:, LAG:] - v[:, :-LAG]) / np.sqrt(2)
        spread, change = (shrunk_covariance(np.concatenate(own)) for own in (v, changes))
        forgotten, readings = linalg.eigh(change, spread)
        places = np.concatenate(v) @ readings
        shares = (places.T @ (scores / scores.std(0))) ** 2
        worst = np.argmax(shares.max(1) / forgotten)
        reading, quantiles = readings[:, worst], np.quantile(np.unique(places[:, worst]), RANKS)
        return cls(whiten @ reading, root @ spread @ reading, quantiles)

    def _width(self, rank: Floats) -> Floats:
        return np.diff(self.quantiles)[np.searchsorted(RANKS[1:-1], rank)]

    def moved(self, now: State, at: Potential, rngs: list[np.random.Generator]) -> State:
        """The rank turns about half way round a circle, which is a symmetric proposal."""
        place: Floats = now.z @ self.reading
        rank = np.interp(place, self.quantiles, RANKS)
        turned = (rank + [rng.uniform(0.2, 0.8) for rng in rngs]) % 1
        z = now.z + np.outer(np.interp(turned, RANKS, self.quantiles) - place, self.direction)
        tried = State(z, at(z))
        loss = tried.potential - now.potential + np.log(self._width(rank) / self._width(turned))
        return now.taking(tried, accepted(loss, rngs) & (rank > 0) & (rank < 1))
