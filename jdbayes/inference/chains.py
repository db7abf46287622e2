"""Several chains on all cores, which warm up together and share what they learn."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np

from jdbayes.inference.nuts import Stats, move_skeletons, nuts_step
from jdbayes.inference.skeleton_moves import Skeletons
from jdbayes.likelihoods.skeleton import ImputedSkeleton
from jdbayes.numerics import Floats, on_all_cores
from jdbayes.posterior.mode import Laplace, curvature_root
from jdbayes.posterior.target import Target

ACCEPTANCE = 0.83
# Iterations of each warm-up window. The preconditioner is refitted after all but the outer two.
WINDOWS = (10, 25, 45, 20)
TRAJECTORY = 4.1
DISPERSION = 1.5
SKELETON_BURN_IN = 20


class Draws(NamedTuple):
    """Arrays whose leading axes are (chain, draw)."""

    z: Floats
    theta: Floats
    gradient: Floats
    stats: Floats

    def followed_by(self, later: "Draws") -> "Draws":
        return Draws(*(np.concatenate(pair, axis=1) for pair in zip(self, later, strict=True)))

    def named_stats(self) -> dict[str, np.ndarray]:
        types = {"n_steps": int, "tree_depth": int, "diverging": bool}
        columns = zip(Stats._fields, np.moveaxis(self.stats, -1, 0), strict=True)
        return {name: column.astype(types.get(name, float)) for name, column in columns}


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T


def refit_root(root: Floats, z: Floats, gradient: Floats) -> Floats:
    """The preconditioner under which draws and their gradients have the same covariance.

    For a normal posterior that is exact from few draws. It is shrunk toward the current one.
    """

    def covariance(rows: Floats) -> Floats:
        centred, weight = rows - rows.mean(0), 0.3 * len(root)
        return (centred.T @ centred + weight * np.eye(len(root))) / (len(rows) + weight)

    spread, steepness = covariance(np.linalg.solve(root, z.T).T), covariance(gradient @ root)
    half, inverse_half = _power(steepness, 0.5), _power(steepness, -0.5)
    return root @ _power(inverse_half @ _power(half @ spread @ half, 0.5) @ inverse_half, 0.5)


def safest_step(step_size: float) -> float:
    """The shortest step that costs no more than this one.

    Trees double until they span about half a period, so a whole range of steps gives the same
    number of leapfrogs. Its short end also gets through the posterior's stiffer corners.
    """
    leapfrogs = 2 ** np.ceil(np.log2(np.pi / step_size + 1)) - 1
    return float(min(step_size, TRAJECTORY / leapfrogs))


@dataclass
class _Chain:
    target: Target
    rng: np.random.Generator
    z: Floats
    skeletons: Skeletons | None

    def __post_init__(self) -> None:
        self.theta = self.target.theta(self.z)
        for _ in range(SKELETON_BURN_IN if self.skeletons else 0):
            self._move_skeletons()
        self.potential, self.gradient = self.target.evaluate(self.z)

    def _key(self) -> np.ndarray:
        return self.rng.integers(2**32, size=2, dtype=np.uint32)

    def _given(self, bridge: object) -> Target:
        return replace(self.target, likelihood=replace(self.target.likelihood, bridge=bridge))

    def _move_skeletons(self) -> None:
        self.skeletons, bridge = move_skeletons(
            self._given(None), self.theta, self.skeletons, self._key()
        )
        self.target = self._given(bridge)

    def advance(self, roots: tuple[Floats, Floats], step_size: float) -> Draws:
        if self.skeletons:
            self._move_skeletons()
            self.potential, self.gradient = self.target.evaluate(self.z)
        state = self.z, self.potential, self.gradient
        moved = nuts_step(self.target, *roots, *state, step_size, self._key())
        self.z, potential, self.gradient, stats = map(np.asarray, moved)
        self.potential = float(potential)
        self.theta = self.target.theta(self.z)
        return Draws(self.z, self.theta, self.gradient, stats)


def compile_for(target: Target) -> None:
    """Compile NUTS for targets shaped like this one, which may take as long as finding the mode."""
    z = np.zeros(len(target.tilt.slope))
    roots = jax.device_put((np.eye(len(z)), np.eye(len(z))))
    nuts_step.lower(
        jax.device_put(target), *roots, z, 0.0, z, 0.1, np.zeros(2, np.uint32)
    ).compile()


class Chains:
    """Chains on `target`, dispersed about a Laplace approximation in the same coordinates."""

    def __init__(
        self,
        target: Target,
        laplace: Laplace,
        count: int,
        rng: np.random.Generator,
        tick: Callable[[], object],
    ) -> None:
        imputed = isinstance(target.likelihood, ImputedSkeleton)
        skeletons = jax.device_put(Skeletons.start(target.likelihood)) if imputed else None
        starts = laplace.draws(count, rng, DISPERSION)
        target = jax.device_put(target)
        self.chains = [
            _Chain(target, *pair, skeletons) for pair in zip(rng.spawn(count), starts, strict=True)
        ]
        self.root, self.step_size, self.tick, self.sweeps = laplace.root, 0.2, tick, 0
        self.acceptance = ACCEPTANCE
        if imputed:  # given the paths, the parameters are more tightly held
            at_mode = _Chain(target, rng, laplace.mode, skeletons)
            self.root = curvature_root(
                at_mode.target.evaluate, laplace.mode, np.eye(len(self.root))
            )
        # Compile here, not on every thread at once.
        self.chains[0].advance(self._roots(), 1e-3)

    def _roots(self) -> tuple[Floats, Floats]:
        return jax.device_put((self.root, np.linalg.inv(self.root)))

    def run(self, count: int, adapt: bool = False) -> Draws:
        roots, interrupted = self._roots(), threading.Event()

        def advance(chain: _Chain) -> Draws:
            step_size, draws = self.step_size if adapt else safest_step(self.step_size), []
            for i in range(count):
                draws.append(chain.advance(roots, step_size))
                if adapt:
                    excess = Stats(*draws[-1].stats).acceptance_rate - self.acceptance
                    step_size *= float(np.exp(2 * excess / (i + 3) ** 0.6))
                self.tick()
                if interrupted.is_set():
                    break
            return Draws(*map(np.stack, zip(*draws, strict=True)))

        by_chain = on_all_cores(advance, self.chains, on_interrupt=interrupted.set)
        draws = Draws(*map(np.stack, zip(*by_chain, strict=True)))
        self.sweeps += count
        if adapt:
            settled = draws.named_stats()["step_size"][:, count // 3 :]
            self.step_size = float(np.exp(np.log(settled).mean()))
        return draws

    def _learn_from(self, draws: Draws, count: int) -> Draws:
        """Refit the preconditioner, then adapt the step size to it."""
        self.root = refit_root(self.root, np.concatenate(draws.z), np.concatenate(draws.gradient))
        return self.run(count, adapt=True)

    def warm_up(self) -> Draws:
        """Returns the longest window's draws, which are already near the posterior."""
        self.run(WINDOWS[0], adapt=True)
        draws = self._learn_from(self.run(WINDOWS[1], adapt=True), WINDOWS[2])
        self._learn_from(draws, WINDOWS[3])
        return draws

    def warm_up_again(self, draws: Draws) -> None:
        """Learn from draws that were not good enough to keep, and take shorter steps."""
        self.acceptance = (1 + self.acceptance) / 2
        self._learn_from(draws, WINDOWS[3])
        self.run(WINDOWS[2], adapt=True)

    def switch_to(self, target: Target) -> None:
        """Carry on under a slightly different grid likelihood."""
        target = jax.device_put(target)
        self.chains = [replace(chain, target=target) for chain in self.chains]

    def stuck_intervals(self) -> int:
        """How many intervals' bridges moved, in some chain, in under 2% of its sweeps."""
        moves = [chain.skeletons.moves for chain in self.chains if chain.skeletons]
        return int((np.min(moves, axis=0) < 0.02 * self.sweeps).sum()) if moves else 0
