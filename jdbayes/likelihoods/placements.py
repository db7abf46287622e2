"""Paths that stand for all the ways in which an interval's jumps can fall among its sub-steps.

There are three strata: no sub-step jumps, one does, or several do. Each has as many paths as it is
worth, and each path a share, such that the sum of share * weight has the density as its mean.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from jdbayes.likelihoods.layout import Layout
from jdbayes.likelihoods.survey import Survey
from jdbayes.numerics import Floats, Integers

QUIET, ONE, SEVERAL = range(3)


def places_within(lengths: Integers) -> Integers:
    """0, 1, ... within each of some runs laid end to end."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


class Placements(NamedTuple):
    """Per path. Its jumps are in `count` random sub-steps, or for one jump at `place`."""

    interval: Integers
    stratum: Integers
    replicate: Integers
    substeps: Integers
    count: Integers  # type: ignore[assignment]
    place: Integers
    log_share: Floats

    @classmethod
    def draw(
        cls, seen: Survey, substeps: Integers, paths: Integers, rng: np.random.Generator
    ) -> "Placements":
        """With `paths` (interval, stratum). No paths for one jump means that a single closed-form
        step stands for all jumps."""
        jumping, closed = seen.expected_jumps > 0, (paths[:, ONE] == 0) | (substeps == 1)
        paths = np.column_stack(
            [
                np.where(substeps == 1, 1, paths[:, QUIET]),
                jumping * np.where(closed, 1, paths[:, ONE]),
                (jumping & ~closed) * paths[:, SEVERAL],
            ]
        ).ravel()
        group = np.repeat(np.arange(len(paths)), paths)
        interval, stratum = np.divmod(group, 3)
        m = np.where((stratum == ONE) & closed[interval], 1, substeps[interval])
        replicate = places_within(paths)
        evenly = (replicate + rng.random(len(paths))[group]) / paths[group]
        count, log_share = stratum.copy(), np.log(np.where(stratum == ONE, m, 1) / paths[group])

        many = stratum == SEVERAL
        chance = -np.expm1(-(seen.expected_jumps[interval[many]] + 0.5) / m[many])
        law = stats.binom(m[many], chance)
        count[many] = np.maximum(law.isf(law.sf(1) * (1 - evenly[many])), 2)
        each = count[many] * np.log(chance) + (m - count)[many] * np.log1p(-chance)
        log_share[many] += law.logsf(1) - each
        return cls(interval, stratum, replicate, m, count, (evenly * m).astype(int), log_share)

    def take(self, index: slice) -> "Placements":
        return Placements._make(field[index] for field in self)

    def lay_out(self, seen: Survey, rng: np.random.Generator) -> tuple[Layout, np.ndarray]:
        """Their layout, and the jump flag of each sub-step in turn."""
        path = np.repeat(np.arange(len(self.substeps)), self.substeps)
        place = places_within(self.substeps)
        shuffled = place[np.argsort(path + rng.random(len(path))).argsort()]
        jumps = np.where(
            self.stratum[path] == ONE, place == self.place[path], shuffled < self.count[path]
        )
        return Layout.build(seen.intervals.take(self.interval), self.substeps), jumps
