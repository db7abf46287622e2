"""A model and its data as a plain NumPyro model, in coordinates that stock samplers find easy."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.flatten_util import ravel_pytree

from jdbayes.likelihoods.skeleton import SummedSkeleton
from jdbayes.numerics import Floats
from jdbayes.observations import Transitions
from jdbayes.posterior.blocks import Change
from jdbayes.posterior.coordinates import Changed, Whitener
from jdbayes.posterior.mode import Laplace
from jdbayes.posterior.plan import Plan
from jdbayes.posterior.target import Target

# The deterministic site that holds z, from which a fit is made.
POSITION = "position"


class _JointWhitener(Whitener):
    """Each site is whitened given those before it, so that the Laplace approximation is a standard
    normal. Stock NUTS learns no correlations by default."""

    def __init__(self, laplace: Laplace) -> None:
        super().__init__(laplace.target.space.whitening)
        self.mode, self.covariance = laplace.mode, laplace.root @ laplace.root.T
        self.drawn = np.zeros(len(self.mode), bool)
        self.z = jnp.asarray(self.mode)

    def draw(self, name: str, law: dist.Distribution) -> Array:
        own, drawn, shape = self.whitening.slices()[name], self.drawn, law.event_shape
        rows = self.covariance[drawn]
        slope = np.linalg.solve(rows[:, drawn], rows[:, own])
        root = np.linalg.cholesky(self.covariance[own, own] - rows[:, own].T @ slope).T
        centre = (self.mode[own] + (self.z - self.mode)[drawn] @ slope).reshape(shape)

        def times(values: Array, matrix: Floats) -> Array:
            return jnp.tensordot(values, matrix.reshape(2 * shape), len(shape))

        change = Change(
            lambda v: centre + times(v, root),
            lambda z: times(z - centre, np.linalg.inv(root)),
            np.log(root.diagonal()).sum(),
        )
        z = change.forward(super().draw(name, Changed(law, change, shape)))
        self.z, drawn[own] = self.z.at[own].set(z.ravel()), True
        return z


@dataclass(frozen=True, eq=False)
class BoundModel:
    """A NumPyro model of no arguments. Its sites are the prior's, whitened by a Laplace fit."""

    transitions: Transitions
    plan: Plan
    target: Target

    def __call__(self) -> None:
        if not jax.config.jax_enable_x64:
            raise RuntimeError(
                "This model needs float64. Run it inside `with jax.enable_x64(True):`, or call "
                "numpyro.enable_x64() first."
            )
        target = jax.tree.map(jnp.asarray, self.target)
        whitener = _JointWhitener(self.plan.laplace._replace(target=target))
        whitener.prior(target.space.model, target.space.frame)
        numpyro.deterministic(POSITION, whitener.z)
        if isinstance(target.likelihood, SummedSkeleton):
            innovations = dist.Normal().expand(target.likelihood.noise.shape).to_event(2)
            noise = numpyro.sample("innovations", innovations)
            target = replace(target, likelihood=replace(target.likelihood, noise=noise))
        numpyro.factor("data", target.log_likelihood(ravel_pytree(whitener.theta)[0]))
