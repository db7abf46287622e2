"""Moves in which the kernels of a scalar jump mixture trade mass and places.

The data pin the Levy density down, but not how the kernels make it up. That leaves a thin, curved
ridge, along which NUTS crawls at the price of the whole likelihood. A trade follows it with no
likelihood at all. It draws a noisy copy of the density, and takes a long trajectory under the prior
and that copy. Those two then cancel, so it is accepted by the ratio of the likelihoods alone.
"""

from dataclasses import dataclass, replace

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jdbayes.batching import on_accelerator
from jdbayes.compiled_code import compiled
from jdbayes.inference.jump_features import JumpFeatures
from jdbayes.inference.leapfrog import trajectory
from jdbayes.inference.metropolis import Potential, State, accepted
from jdbayes.models.jump_diffusion import JumpDiffusion
from jdbayes.numerics import Floats, Leaf
from jdbayes.posterior.coordinates import realise_with_density
from jdbayes.posterior.plan import Plan
from jdbayes.posterior.target import Space
from jdbayes.priors.frame import Frame

LEAPFROGS = 250
# The share of trajectories that should arrive, and of those that the likelihood should accept.
ARRIVING, ACCEPTED = 0.75, 0.3
# Of the copy's noise, as a share of the data's.
NOISES = (0.15, 0.6)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Copy:
    """A posterior of the kernels' z, given the rest of `theta` and `features` that were `seen` with
    this `noise`."""

    space: Space
    features: JumpFeatures
    seen: Leaf = None
    noise: Leaf = None
    theta: Leaf = None

    def given(self, known: dict[str, Leaf]) -> "_Copy":
        return replace(self, **known)

    def features_and_log_prior(self, z: Array) -> tuple[Array, Array]:
        model, frame, whitening = self.space.model, self.space.frame, self.space.whitening
        names = [name for name, role in whitening.roles if role == "kernels"]
        loc, by_site = ravel_pytree({name: whitening.loc[name] for name in names})
        scale = ravel_pytree({name: whitening.scale[name] for name in names})[0]
        theta = whitening.by_site(self.theta) | by_site(loc + scale * z)
        dynamics, log_prior = realise_with_density(model, frame, theta, names)
        return self.features.at(dynamics, frame), log_prior

    def potential(self, z: Array) -> Array:
        features, log_prior = self.features_and_log_prior(z)
        return (((features - self.seen) / self.noise) ** 2).sum() / 2 - log_prior


@compiled
def _features_and_log_prior(copy: _Copy, theta: Array, z: Array) -> tuple[Array, Array]:
    return jax.vmap(lambda own, at: replace(copy, theta=own).features_and_log_prior(at))(theta, z)


def can_trade(space: Space) -> bool:
    """A GPU would take longer over so many tiny steps than over the likelihood."""
    mixture = isinstance(space.model, JumpDiffusion) and space.whitening.mask("kernels").any()
    return bool(mixture) and isinstance(space.frame, Frame) and not on_accelerator()


class Trades:
    """For as many chains as there are generators. Each tunes the noise of its copies, and the
    `reach` of a step in units of that, by less and less."""

    def __init__(self, plan: Plan, rngs: list[np.random.Generator]) -> None:
        copy = _Copy(plan.space, JumpFeatures.of(plan.space.frame, plan.transitions))
        self.copy, self.theta = jax.device_put(copy), plan.laplace.target.theta
        self.own, self.rngs = plan.space.whitening.mask("kernels"), rngs
        self.noise, self.reach, self.count = np.full(len(rngs), 0.35), np.full(len(rngs), 0.25), 0

    def _normals(self, count: int) -> Floats:
        return np.array([rng.standard_normal(count) for rng in self.rngs])

    def moved(self, now: State, inverse_root: Floats, at: Potential) -> State:
        """`inverse_root` whitens the posterior."""
        z, potential = now
        columns = np.asarray(inverse_root)[:, self.own]
        root = np.linalg.inv(np.linalg.cholesky(columns.T @ columns)).T
        theta, here = self.theta(z), z[:, self.own]
        features, log_prior = jax.device_get(_features_and_log_prior(self.copy, theta, here))
        seen = features + self.noise[:, None] * self._normals(features.shape[1])
        known = {"seen": seen, "noise": self.noise, "theta": theta}
        step = self.reach * self.noise * [rng.uniform(0.4, 1.3) for rng in self.rngs]
        start = here, self._normals(len(root)), step
        end = jax.device_get(trajectory(self.copy, root, known, start, LEAPFROGS))
        arrived, self.count = accepted(end.energy_gain, self.rngs), self.count + 1
        gain = (self.count + 3) ** -0.6
        self.reach *= np.exp(gain * (arrived - ARRIVING))
        if not arrived.any():
            return now
        tried = z.copy()
        tried[np.ix_(arrived, self.own)] = end.z[arrived]
        later = State(tried, at(tried))
        prior_gain = np.asarray(_features_and_log_prior(self.copy, theta, end.z)[1]) - log_prior
        taken = arrived & accepted(later.potential - potential + prior_gain, self.rngs)
        self.noise = np.clip(self.noise * np.exp(gain * arrived * (taken - ACCEPTED)), *NOISES)
        return now.taking(later, taken)
