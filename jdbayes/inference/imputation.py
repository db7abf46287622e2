"""The skeletons of some chains as they are sampled, and running summaries of them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.batching import together
from jdbayes.compiled_code import compiled
from jdbayes.inference.shadows import path_or_shadow, with_shadows
from jdbayes.inference.skeleton_moves import Swept, sweep_all, sweep_hard
from jdbayes.likelihoods.bridge import Bridge, Skeletons
from jdbayes.likelihoods.skeleton import ImputedSkeleton
from jdbayes.numerics import Floats, round_up
from jdbayes.posterior.target import Space

# The sweep for each of the likelihood's sets of paths.
SWEEPS = {"hard": sweep_hard, "paths": sweep_all}
FEWEST_MOVES = 0.02


def _sweep(
    part: str, space: Space, likelihood: ImputedSkeleton, theta: Array, now: Skeletons, keys: Array
) -> Swept:
    def one(theta: Array, now: Skeletons, key: Array) -> Swept:
        return SWEEPS[part](likelihood, space.dynamics(theta), now, jax.random.wrap_key_data(key))

    return together(one, theta, now, keys)


_compiled_sweep = compiled(_sweep, "part")


@compiled
def _bridges(likelihood: ImputedSkeleton, now: Skeletons, keys: Array) -> tuple[Bridge, Array]:
    def one(own: Skeletons, key: Array) -> tuple[Bridge, Array]:
        bridge = with_shadows(likelihood, own, jax.random.wrap_key_data(key))
        return bridge, likelihood.paths.layout.per_path(1 * own.jumps)

    return together(one, now, keys)


@compiled
def _paths_or_shadows(space: Space, likelihood: ImputedSkeleton, *each: Any) -> Skeletons:
    def one(theta: Array, now: Skeletons, bridge: Bridge, key: Array) -> Skeletons:
        dynamics = space.dynamics(theta)
        return path_or_shadow(likelihood, dynamics, now, bridge, jax.random.wrap_key_data(key))

    return together(one, *each)


def _with_room(holder: Any, flagged: int) -> Any:
    """Each new capacity compiles, so take a long stride, to one that other chains will pick too."""
    if flagged <= holder.capacity:
        return holder
    return replace(holder, capacity=round_up(max(2 * holder.capacity, int(flagged)), 32))


def keys_from(rngs: list[np.random.Generator]) -> np.ndarray:
    return np.array([rng.integers(2**32, size=2, dtype=np.uint32) for rng in rngs])


class Imputation:
    """Skeletons for as many chains as there are generators, along a leading axis."""

    def __init__(
        self,
        space: Space,
        likelihood: ImputedSkeleton,
        rngs: list[np.random.Generator],
        put: Callable[[Any], Any] = jax.device_put,
    ) -> None:
        self.skeletons = jax.tree.map(lambda one: jnp.stack(len(rngs) * [one]), likelihood.start())
        self.space, self.likelihood = put((space, replace(likelihood, direct=None)))
        self.rngs, self.split = rngs, likelihood.substeps() > 1
        self.sweeps = 0
        self.moves, self.flags = np.zeros((2, len(self.rngs), len(self.split)), int)
        self._build_bridges()

    def compilations(self, theta: Floats) -> list[Any]:
        """Jobs that compile what a sweep needs, and change nothing."""
        keys = np.zeros((len(theta), 2), np.uint32)
        arguments = self.space, self.likelihood, theta, self.skeletons, keys
        jobs = [partial(_compiled_sweep, part, *arguments) for part in SWEEPS]
        return [*jobs, partial(self._without_shadows, theta, keys)]

    def _without_shadows(self, theta: Floats, keys: np.ndarray) -> Skeletons:
        if self.likelihood.doubtful is None:
            return self.skeletons
        each = theta, self.skeletons, self.bridges, keys
        return _paths_or_shadows(self.space, self.likelihood, *each)

    def _build_bridges(self) -> np.ndarray:
        """Returns how many flags each path holds."""
        flagged = np.asarray(self.skeletons.jumps).sum(1).max()
        self.likelihood = _with_room(self.likelihood, flagged)
        self.bridges, flags = _bridges(self.likelihood, self.skeletons, keys_from(self.rngs))
        return np.asarray(flags)

    def _sweep(self, part: str, theta: Floats) -> np.ndarray:
        """A sweep that lacked room is made again with the same keys, so there is no cap."""
        keys = keys_from(self.rngs)
        while True:
            swept = _compiled_sweep(part, self.space, self.likelihood, theta, self.skeletons, keys)
            paths, flagged = getattr(self.likelihood, part), np.max(swept.flagged)
            if flagged <= paths.capacity:
                self.skeletons = swept.skeletons
                return np.asarray(swept.moved)
            self.likelihood = replace(self.likelihood, **{part: _with_room(paths, flagged)})

    def sweep(self, theta: Floats) -> Bridge:
        self.skeletons = self._without_shadows(theta, keys_from(self.rngs))
        self.moves += self._sweep("hard", theta) | self._sweep("paths", theta)
        self.flags += self._build_bridges()
        self.sweeps += 1
        return self.bridges


def stuck_intervals(imputations: list[Imputation], gathered: Callable[[Any], Any] = tuple) -> int:
    """Split intervals whose bridge hardly moved in some chain, or on whose number of jumps two
    chains nearly always disagreed. `gathered` adds the chains of any other processes."""
    moves = np.concatenate([each.moves / each.sweeps for each in imputations])
    flags = np.concatenate([each.flags / each.sweeps for each in imputations])
    moves, flags = gathered((moves, flags))
    stuck = (moves.min(0) < FEWEST_MOVES) | (np.ptp(flags, axis=0) > 0.9)
    return int((stuck & imputations[0].split).sum())
