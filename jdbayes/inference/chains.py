"""Several chains, on all cores or on a GPU, which warm up together and share what they learn."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from jdbayes.inference.imputation import Imputation, keys_from, stuck_intervals
from jdbayes.inference.nuts import Stats, nuts_step
from jdbayes.likelihoods.skeleton import ImputedSkeleton
from jdbayes.numerics import Floats, on_accelerator, on_all_cores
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


class _Group:
    """Chains that advance in step, along a leading axis: one on a CPU core, or all on a GPU."""

    def __init__(self, target: Target, rngs: list[np.random.Generator], z: Floats) -> None:
        self.rngs, self.z, self.imputation = rngs, z, None
        if isinstance(target.likelihood, ImputedSkeleton):
            self.imputation = Imputation(target.space, target.likelihood, rngs)
            target = replace(target, likelihood=target.likelihood.given(None))
        self.target, self.bridges = jax.device_put(target), None

    @property
    def theta(self) -> Floats:
        return self.target.theta(self.z)

    def chain_target(self, chain: int) -> Target:
        return self.target.given(jax.tree.map(lambda field: field[chain], self.bridges))

    def compilations(self) -> list[Callable[[], object]]:
        """Jobs that compile what sampling needs, and change nothing."""
        jobs: list[Callable[[], object]] = [self._lower_nuts]
        if self.imputation:
            self.bridges = self.imputation.bridges()
            jobs += self.imputation.compilations(self.theta)
            jobs += [lambda: self.chain_target(0).evaluate(self.z[0])]
        return jobs

    def _lower_nuts(self) -> None:
        (count, size), unit = self.z.shape, np.ones(len(self.z))
        state = self.z, unit, self.z, unit, np.zeros((count, 2), np.uint32)
        roots = jax.device_put((np.eye(size), np.eye(size)))
        nuts_step.lower(self.target, roots, self.bridges, *state).compile()

    def refresh(self, sweeps: int) -> None:
        """Move the skeletons, if any, and evaluate the potential given them."""
        if self.imputation:
            theta = self.theta
            for _ in range(sweeps):
                self.bridges = self.imputation.sweep(theta)
        values = (self.chain_target(chain).evaluate(z) for chain, z in enumerate(self.z))
        self.potential, self.gradient = map(np.array, zip(*values, strict=True))

    def advance(self, roots: tuple[Floats, Floats], step_size: Floats) -> Draws:
        if self.imputation:
            self.refresh(1)
        state = self.z, self.potential, self.gradient, step_size, keys_from(self.rngs)
        moved = nuts_step(self.target, roots, self.bridges, *state)
        self.z, self.potential, self.gradient, stats = map(np.asarray, moved)
        return Draws(self.z, self.theta, self.gradient, stats)


def _group_size(chains: int) -> int:
    return chains if on_accelerator() else 1


def compile_for(target: Target, chains: int) -> None:
    """Compile NUTS for grids shaped like this one, which may take as long as finding the mode."""
    for job in _Group(
        target, [], np.zeros((_group_size(chains), target.space.size))
    ).compilations():
        job()


class Chains:
    """Chains on `target`, dispersed about a Laplace approximation in the same coordinates."""

    def __init__(
        self,
        target: Target,
        laplace: Laplace,
        count: int,
        rng: np.random.Generator,
        tick: Callable[[int], object],
    ) -> None:
        starts, rngs, size = (
            laplace.draws(count, rng, DISPERSION),
            rng.spawn(count),
            _group_size(count),
        )
        self.groups = [
            _Group(target, rngs[i : i + size], starts[i : i + size]) for i in range(0, count, size)
        ]
        self.root, self.step_size, self.tick, self.acceptance = laplace.root, 0.2, tick, ACCEPTANCE
        # Compile each thing once, not on every thread at once.
        on_all_cores(lambda job: job(), self.groups[0].compilations())
        on_all_cores(lambda group: group.refresh(SKELETON_BURN_IN), self.groups)
        if self.groups[0].imputation:  # given the paths, the parameters are more tightly held
            at_mode = _Group(target, rng.spawn(size), np.tile(laplace.mode, (size, 1)))
            at_mode.refresh(SKELETON_BURN_IN)
            objective = at_mode.chain_target(0).evaluate
            self.root = curvature_root(objective, laplace.mode, np.eye(len(self.root)))

    def run(self, count: int, adapt: bool = False) -> Draws:
        roots, interrupted = (
            jax.device_put((self.root, np.linalg.inv(self.root))),
            threading.Event(),
        )

        def advance(group: _Group) -> Draws:
            first, draws = self.step_size if adapt else safest_step(self.step_size), []
            step_size = np.full(len(group.z), first)
            for i in range(count):
                draws.append(group.advance(roots, step_size))
                if adapt:
                    excess = Stats(*draws[-1].stats.T).acceptance_rate - self.acceptance
                    step_size = step_size * np.exp(2 * excess / (i + 3) ** 0.6)
                self.tick(len(group.z))
                if interrupted.is_set():
                    break
            return Draws(*(np.stack(field, axis=1) for field in zip(*draws, strict=True)))

        by_group = on_all_cores(advance, self.groups, on_interrupt=interrupted.set)
        draws = Draws(*map(np.concatenate, zip(*by_group, strict=True)))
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
        for group in self.groups:
            group.target = jax.device_put(target)
            group.refresh(0)

    def stuck_intervals(self) -> int:
        imputations = [group.imputation for group in self.groups if group.imputation]
        return stuck_intervals(imputations) if imputations else 0
