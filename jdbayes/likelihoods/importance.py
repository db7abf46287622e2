"""Transition densities in any dimension, and their gradient, by weighting random paths."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jdbayes.batching import over_draws
from jdbayes.compiled_code import compiled
from jdbayes.likelihoods.bridge import Bridge, Skeletons, build_bridge, log_weights
from jdbayes.likelihoods.layout import Layout
from jdbayes.likelihoods.placements import QUIET, Placements
from jdbayes.likelihoods.survey import Source, Survey
from jdbayes.numerics import Floats, Integers

# Slots in a batch. The smallest that holds a request is used, so few shapes are ever compiled.
BATCHES = (1024, 16_384)
SLOTS_PER_PATH, SLOTS_PER_JUMP = 2, 8
# Below this probability of a jump, one closed-form step gives that part well enough.
NEGLIGIBLE_JUMP = 2e-3

_build_bridge = compiled(build_bridge, "capacity")


def _log_weights(source: Source, theta: Array, layout: Layout, bridge: Bridge) -> Array:
    return log_weights(source.dynamics(theta), layout, bridge)


def _slope(source: Source, theta: Array, layout: Layout, bridge: Bridge, shares: Array) -> Array:
    return jax.grad(lambda at: shares @ _log_weights(source, at, layout, bridge))(theta)


def _totals(values: Floats, groups: Integers) -> Floats:
    """Of the columns in each of some groups that follow one another."""
    return np.add.reduceat(values, np.flatnonzero(np.diff(groups, prepend=-1)), axis=1)


class Estimate(NamedTuple):
    """Arrays (draw, interval): the log density, its part without a jump, and its standard error."""

    whole: Floats
    quiet: Floats
    error: Floats


class RandomPaths:
    """About `replicates` paths for each likely stratum of each interval. All draws share them."""

    def __init__(
        self, seen: Survey, substeps: Integers, replicates: int, rng: np.random.Generator
    ) -> None:
        jump, several = seen.jump_probability, seen.several_probability
        chances = np.column_stack([1 - jump, jump, 4 * several]) + 1e-4
        paths = np.ceil(replicates * np.minimum(3 * np.sqrt(chances), [1, 1, 2])).astype(int)
        paths[:, QUIET] += paths[:, QUIET] % 2
        paths[(jump < NEGLIGIBLE_JUMP) & (seen.roughness < 1), 1:] = 0
        self.seen, self.seed = seen, rng.integers(2**32)
        self.placements = Placements.draw(seen, substeps, paths, rng)

    def _batches(self) -> Iterator[tuple[slice, Layout, Bridge]]:
        placements, rng, start = self.placements, np.random.default_rng(self.seed), 0
        needs = np.cumsum([placements.substeps + 1, SLOTS_PER_JUMP * placements.count], axis=1)
        size = next((size for size in BATCHES if needs.max() <= 4 * size), BATCHES[-1])
        while start < needs.shape[1]:
            used = needs[:, start - 1] if start else (0, 0)
            end = min(
                np.searchsorted(n, u + size, "right") for n, u in zip(needs, used, strict=True)
            )
            own = placements.take(slice(start, end))
            layout, jumps = own.lay_out(self.seen, rng)
            layout = layout.padded(size // SLOTS_PER_PATH, size)
            noise, picks = rng.standard_normal(layout.ahead.shape), rng.random(size)
            # Every second path is the one before, backwards. That reverses the area which it
            # sweeps, the main source of variance wherever the drift rotates.
            mirrors = (own.replicate % 2 == 1) & (own.stratum == QUIET)
            mirrored = mirrors[layout.path] & (layout.path > 0) & layout.live
            last = (layout.first + layout.substeps - 1)[layout.path - 1]
            noise[mirrored] = noise[(last - layout.place)[mirrored]]
            skeletons = Skeletons(layout.spread(jumps), noise, picks)
            layout = jax.device_put(layout)
            bridge = _build_bridge(layout, self.seen.leaps, skeletons, size // SLOTS_PER_JUMP)
            yield slice(start, end), layout, bridge
            start = int(end)

    def _weights(self, source: Source, theta: Floats, batches: Iterator) -> tuple[Floats, Floats]:
        """Each path's share of its interval's estimate, and the log of that estimate."""
        logs = [
            over_draws(_log_weights, source, theta, layout, bridge, batch=1)[
                :, : at.stop - at.start
            ]
            for at, layout, bridge in batches
        ]
        interval = self.placements.interval
        first = np.flatnonzero(np.diff(interval, prepend=-1))
        # A path that leaves the set where the process is defined has no weight.
        weights = np.nan_to_num(np.hstack(logs), nan=-1e300) + self.placements.log_share
        whole = np.logaddexp.reduceat(weights, first, axis=1)
        return np.exp(weights - whole[:, interval]), whole

    def _scatter(self, shares: Floats) -> tuple[Floats, np.ndarray]:
        """For each path, its part in the variance of its interval's estimate, over its share; and
        whether it is alone in its stratum, so that there is none to measure."""
        own = self.placements
        # A path and its mirror count as one.
        unit = np.cumsum((own.stratum != QUIET) | (own.replicate % 2 == 0)) - 1
        stratum = np.cumsum(own.replicate == 0) - 1
        count = np.bincount(stratum, np.diff(unit, prepend=-1))[stratum]
        excess = count * _totals(shares, unit)[:, unit] - _totals(shares, stratum)[:, stratum]
        return excess / np.maximum(count - 1, 1), (count == 1) & (own.substeps > 1)

    def estimate(self, source: Source, theta: Floats) -> Estimate:
        shares, whole = self._weights(source, theta, self._batches())
        own, (scatter, alone) = self.placements, self._scatter(shares)
        # All of a lone path's share is in doubt, and its mirror's with it.
        mirrored = 1 + (own.stratum == QUIET)
        variance = _totals(shares * (scatter + alone * mirrored * shares), own.interval)
        quiet = _totals(shares * (own.stratum == QUIET), own.interval)
        return Estimate(whole, whole + np.log(np.maximum(quiet, 1e-300)), np.sqrt(np.abs(variance)))

    def slope(self, source: Source, theta: Floats, weights: Floats) -> Floats:
        """The gradient in one theta of a weighted sum of the log densities.

        The log of an estimate is low by half its relative variance. Over many intervals that would
        outweigh the noise, so it is added back.
        """
        batches, interval = list(self._batches()), self.placements.interval
        shares = self._weights(source, theta[None], iter(batches))[0]
        scatter = self._scatter(shares)[0]
        shares *= 1 + scatter - _totals(shares * scatter, interval)[:, interval]
        shares, slope = shares[0] * weights[interval], np.zeros_like(theta)
        for at, layout, bridge in batches:
            own = np.pad(shares[at], (0, len(layout.first) - len(shares[at])))
            slope += over_draws(_slope, source, theta, layout, bridge, own, batch=1)
        return slope
