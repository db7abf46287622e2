"""Chains that advance in step, along a leading axis: one on a CPU core, or all on a GPU."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jdbayes.batching import together
from jdbayes.compiled_code import compiled
from jdbayes.inference.hops import Hop
from jdbayes.inference.imputation import Imputation, keys_from
from jdbayes.inference.metropolis import State
from jdbayes.inference.net_moves import NetMoves
from jdbayes.inference.nuts import Stats, nuts_step
from jdbayes.inference.placement import Place
from jdbayes.inference.trades import Trades
from jdbayes.inference.tuning import Tuning
from jdbayes.likelihoods.bridge import Bridge
from jdbayes.numerics import Floats
from jdbayes.posterior.target import Target

SKELETON_BURN_IN = 20
HOPS = 2


class Draws(NamedTuple):
    """Arrays whose leading axes are (chain, draw).

    Warm-up learns how the `gradient` goes with the `offset`. They are those at z; but where other
    moves change the potential between iterations, they are from the changes over one.
    """

    z: Floats
    theta: Floats
    offset: Floats
    gradient: Floats
    stats: Floats

    def followed_by(self, later: "Draws") -> "Draws":
        return Draws(*(np.concatenate(pair, axis=1) for pair in zip(self, later, strict=True)))

    def since(self, start: int) -> "Draws":
        return Draws(*(rows[:, start:] for rows in self))

    def named_stats(self) -> dict[str, np.ndarray]:
        types = {"n_steps": int, "tree_depth": int, "diverging": bool}
        columns = zip(Stats._fields, np.moveaxis(self.stats, -1, 0), strict=True)
        return {name: column.astype(types.get(name, float)) for name, column in columns}


@compiled
def _regression(target: Target, bridges: Bridge | None, chain: int, theta: Array) -> tuple:
    likelihood = target.given(jax.tree.map(lambda field: field[chain], bridges)).likelihood
    return likelihood.regression(target.space.dynamics(theta))


@compiled
def _potentials(target: Target, bridges: Bridge, z: Array) -> tuple[Array, Array]:
    return together(lambda own, at: jax.value_and_grad(target.given(own).potential)(at), bridges, z)


class Group:
    """Chains on a likelihood that has nothing imputed."""

    def __init__(
        self, target: Target, rngs: list[np.random.Generator], z: Floats, place: Place
    ) -> None:
        self.rngs, self.z, self.place = rngs, z, place
        self.aim_at(target, quick=True)
        self.bridges: Bridge | None = None
        free = target.space.whitening.free
        self.axes = jax.device_put(np.eye(len(free))[:, free])
        self.nets = None if free.all() else NetMoves(target.space, rngs)
        self.trades: Trades | None = None
        self.hop: Hop | None = None

    def aim_at(self, target: Target, quick: bool) -> None:
        self.target = self.place.put(target)
        self.sampled = self.target.quickened() if quick else self.target

    def compilations(self) -> list[Callable[[], object]]:
        """Jobs that compile what sampling needs, and change nothing."""
        unit = np.ones(len(self.z))
        tuning = jax.device_put(Tuning.of(np.asarray(self.axes)))
        state = self.z, unit, self.z, unit, np.zeros((len(self.z), 2), np.uint32)
        return [lambda: nuts_step.lower(self.sampled, tuning, self.bridges, *state).compile()]

    def _at(self, z: Floats) -> tuple[Floats, Floats]:
        """Each chain's potential and its gradient."""
        # Trades and hops compare their potential with NUTS's own. Else that is not worth compiling.
        target = self.sampled if self.trades or self.hop else self.target
        potential, gradient = map(np.array, zip(*map(target.evaluate, z), strict=True))
        return potential, gradient

    def settle(self) -> None:
        self.potential, self.gradient = self._at(self.z)

    def _regression(self, chain: int, z: Floats) -> tuple[Floats, Floats, Floats]:
        return jax.device_get(_regression(self.target, self.bridges, chain, self.target.theta(z)))

    def _move_nets(self) -> None:
        if self.nets:
            self.z = self.nets.moved(self.z, lambda z: self._at(z)[0], self._regression)

    def _gibbs(self) -> None:
        """Move whatever NUTS does not."""
        if self.nets:
            self._move_nets()
            self.settle()

    def _trade_and_hop(self, tuning: Tuning) -> None:
        now, potential = State(self.z, self.potential), lambda z: self._at(z)[0]
        if self.trades:
            now = self.trades.moved(now, tuning.inverse_root, potential)
        if self.hop:
            for _ in range(HOPS):
                now = self.hop.moved(now, potential, self.rngs)
        if (now.z != self.z).any():
            self.z, (self.potential, self.gradient) = now.z, self._at(now.z)

    def advance(self, tuning: Tuning, step_size: Floats) -> Draws:
        self._gibbs()
        self._trade_and_hop(tuning)
        state = self.z, self.potential, self.gradient
        keys = keys_from(self.rngs)
        moved = nuts_step(self.sampled, tuning, self.bridges, *state, step_size, keys)
        self.z, theta, self.potential, self.gradient, stats = map(np.asarray, moved)
        pair = self.z, self.gradient
        if self.nets or self.bridges is not None:
            change = np.nan_to_num(self.gradient - state[2])  # a chain with no gradient stayed put
            pair = (self.z - state[0]) / np.sqrt(2), change / np.sqrt(2)
        return Draws(self.z, theta, *pair, stats)


class ImputingGroup(Group):
    """Chains that sweep their skeletons before each move of the parameters."""

    def __init__(
        self, target: Target, rngs: list[np.random.Generator], z: Floats, place: Place
    ) -> None:
        super().__init__(replace(target, likelihood=target.likelihood.given(None)), rngs, z, place)
        self.imputation = Imputation(target.space, target.likelihood, rngs, place.put)
        self.bridges = self.imputation.bridges

    def compilations(self) -> list[Callable[[], object]]:
        sweeps = self.imputation.compilations(self.target.theta(self.z))
        return [*super().compilations(), lambda: self.evaluate(self.z[0]), *sweeps]

    def _at(self, z: Floats) -> tuple[Floats, Floats]:
        return jax.device_get(_potentials(self.target, self.bridges, z))

    def evaluate(self, z: Floats) -> tuple[float, Floats]:
        """The potential and its gradient, given the first chain's paths."""
        potential, gradient = self._at(np.tile(z, (len(self.z), 1)))
        return potential[0], gradient[0]

    def _sweep(self) -> None:
        self.bridges = self.imputation.sweep(self.target.theta(self.z))
        self._move_nets()

    def settle(self) -> None:
        for _ in range(SKELETON_BURN_IN):
            self._sweep()

    def _gibbs(self) -> None:
        self._sweep()
        self.potential, self.gradient = self._at(self.z)
