"""The posterior's mode and curvature, which give NUTS its start and its preconditioner."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from jdbayes.batching import on_all_cores
from jdbayes.compiled_code import compiled
from jdbayes.numerics import Floats, pad_to
from jdbayes.posterior.coordinates import Whitening, kernels_in_order, non_centred
from jdbayes.posterior.target import Space, Target

type Objective = Callable[[Floats], tuple[float, Floats]]

_LBFGS = optax.scale_by_lbfgs(memory_size=15)
# No direction is taken to be wider than this many prior sds, even where the surface is flat.
WIDEST = 1.5


class Laplace(NamedTuple):
    """A normal approximation in z: mode + root @ (standard normal)."""

    target: Target
    mode: Floats
    root: Floats

    def theta_spread(self) -> Floats:
        """Rows whose outer products add up to the covariance of theta."""
        nudged = self.target.theta(self.mode + 1e-3 * self.root.T)
        return 1e3 * (nudged - self.target.theta(self.mode))

    def draws(self, count: int, rng: np.random.Generator, dispersion: float = 1.0) -> Floats:
        """Draws of z, pulled in from the steep walls that a normal knows nothing of."""
        offsets = (
            dispersion * rng.standard_normal((count, size := self.root.shape[1])) @ self.root.T
        )
        ceiling = self.target.evaluate(self.mode)[0] + dispersion**2 * (size + 10)
        for offset in offsets:
            while self.target.evaluate(self.mode + offset)[0] > ceiling:
                offset *= 0.8
        return self.mode + offsets


@partial(compiled, tiny=True)
def _direction(state: Any, position: Array, gradient: Array) -> tuple[Array, Any]:
    return _LBFGS.update(gradient, state, position)


def descend(objective: Objective, start: Floats, root: Floats, steps: int) -> tuple[Floats, float]:
    """L-BFGS along the columns of `root`: the end point, and how far the objective fell.

    The line search runs here rather than in optax so that the likelihood is compiled only once.
    """
    position = np.zeros(len(root))
    root = pad_to(root.T, len(root), 0.0).T  # one shape, so one compilation
    value, gradient = objective(start)
    first, shapes = value, jax.eval_shape(_LBFGS.init, position)
    memory = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
    for _ in range(steps):
        slope = gradient @ root
        direction, memory = _direction(memory, position, slope)
        direction = np.asarray(direction) * -np.sign(np.asarray(direction) @ slope)
        length = min(1.0, 1 / (np.abs(root @ direction).max() + 1e-12))
        for _ in range(25):
            trial, trial_gradient = objective(start + root @ (position + length * direction))
            enough = trial <= value + 1e-4 * length * (direction @ slope)
            if enough and np.isfinite(trial_gradient).all():
                break
            length /= 3
        else:
            break
        position, gain = position + length * direction, value - trial
        value, gradient = trial, trial_gradient
        if gain < 1e-4:
            break
    return start + root @ position, first - value


def curvature_root(objective: Objective, at: Floats, axes: Floats) -> Floats:
    """A root of the inverse Hessian along the columns of `axes`, by differences of the gradient."""
    centre, nudge = objective(at)[1], 1e-6
    gradients = on_all_cores(lambda axis: objective(at + nudge * axis)[1], axes.T)
    hessian = (np.reshape(gradients, axes.T.shape) - centre) @ axes / nudge
    values, vectors = np.linalg.eigh(np.nan_to_num(hessian + hessian.T) / 2)
    return axes @ vectors / np.sqrt(np.maximum(np.abs(values), WIDEST**-2))


def minimise(target: Target, start: Floats, root: Floats, axes: Floats) -> Laplace:
    """Alternate L-BFGS with a new preconditioner until little more is gained."""
    for turn in range(8):
        start, gain = descend(target.evaluate, start, root, 40)
        if turn == 0 or gain > 0.2:
            root = curvature_root(target.evaluate, start, axes)
        if gain < 2:
            break
    return Laplace(target, start, root)


def _whitened(conditional: Laplace) -> Target:
    """The target whitened around a non-centred fit at fixed hyperparameters."""
    target, z = conditional.target, conditional.mode
    old, theta = target.space.whitening, target.theta(z)
    covariance = conditional.root @ conditional.root.T
    sd = np.sqrt(np.diag(covariance))
    prior_sds, other_sds = (target.space.prior_sds(np.full(len(z), shift)) for shift in (0, -1))
    blocks, index = {}, old.by_site(np.arange(len(z)))
    for name, block in old.blocks.items():
        at, prior_sd = index[name], prior_sds[name]
        # A non-centred coefficient vector is its prior sd times z.
        values, vectors = np.linalg.eigh(np.linalg.inv(covariance[at[..., None], at[..., None, :]]))
        information = vectors * np.maximum(values - 1, 0)[..., None, :] @ vectors.mT
        curvature = information / (prior_sd[..., None] * prior_sd[..., None, :])
        pull = (z[at] + (information * z[at][..., None, :]).sum(-1)) / prior_sd
        blocks[name] = block.of(curvature, pull, prior_sd, other_sds[name])
    scale = {n: old.scale[n] * own for n, own in old.by_site(np.where(sd > 0, sd, 1.0)).items()}
    whitening = Whitening(old.by_site(theta), scale, blocks, old.roles)
    return replace(target, space=replace(target.space, whitening=whitening))


def at_fixed_amplitudes(
    target: Target, start: Floats | None = None, root: Floats | None = None
) -> Laplace:
    """Of a non-centred target, with its hyperparameters held where they start."""
    start, whitening = (
        np.zeros(target.space.size) if start is None else start,
        target.space.whitening,
    )
    if not np.isfinite(target.evaluate(start)[0]):
        raise FloatingPointError(
            "The likelihood is not finite at the centre of the prior. Check that any function that "
            "you gave is finite, and sigma positive, up to a few steps beyond the data."
        )
    axes = np.eye(len(start))[:, whitening.free & ~whitening.mask("hyper")]
    return minimise(target, start, axes if root is None else root, axes)


@partial(compiled, tiny=True)
def _to_order(space: Space, theta: Array) -> Array:
    """The change in z that numbers the kernels by their size."""
    ordered = kernels_in_order(space.model, space.frame, space.whitening.by_site(theta))
    return (ravel_pytree(ordered)[0] - theta) / ravel_pytree(space.whitening.scale)[0]


def untangled(found: Laplace) -> Laplace:
    """A search may drag one kernel past another. The prior then makes that a false mode, which is
    far less probable than the true one but which chains seldom leave."""
    target, mode = found.target, found.mode
    if not target.space.whitening.mask("kernels").any():
        return found
    change = np.asarray(_to_order(target.space, target.theta(mode)))
    if np.abs(change).max() < 1e-6:
        return found
    rival = at_fixed_amplitudes(target, mode + change)
    return min(found, rival, key=lambda own: target.evaluate(own.mode)[0])


def freed(conditional: Laplace) -> Laplace:
    """The target whitened around such a fit, and its mode over the hyperparameters too."""
    space = conditional.target.space
    axes = np.eye(space.size)[:, space.whitening.free]
    return minimise(_whitened(conditional), np.zeros(space.size), axes, axes)


def carried_over(old: Laplace, target: Target) -> Laplace:
    """For a finer likelihood in the same space: from the old mode, unless that proves far off."""
    space = target.space
    if np.isfinite(target.evaluate(old.mode)[0]):
        start, gain = descend(target.evaluate, old.mode, old.root, 40)
        if gain < space.size:
            return minimise(target, start, old.root, np.eye(space.size))
    afresh = replace(space, whitening=non_centred(space.model, space.frame))
    return approximate(replace(target, space=afresh))


def approximate(target: Target) -> Laplace:
    """The whitened target and its Laplace approximation, from a non-centred target.

    The joint mode is useless before whitening, because the amplitudes collapse.
    """
    return freed(untangled(at_fixed_amplitudes(target)))
