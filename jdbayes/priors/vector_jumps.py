"""The kernels of the jump measure in several dimensions."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.laws import HollowMixture, NormalMixture
from jdbayes.matrices import outer
from jdbayes.priors import sites
from jdbayes.priors.kernels import LogMasses, at_least
from jdbayes.priors.vector_frame import VectorFrame

FIRST_RUNG = 1.3
# A kernel's sd in any direction is at least this share of the edge.
NARROWEST = 0.03


def hollow_mixture(
    name: str, frame: VectorFrame, concentration: float, rungs: int
) -> tuple[Array, HollowMixture]:
    """The log of the jumps expected per observation, and their law.

    One kernel's prior is centred on each cluster. The others' are centred on the origin, with
    widths on a ladder. A kernel's covariance has a scale for each coordinate, which can all but
    vanish, so a jump may move only some coordinates.
    """
    d, hole = len(frame.centre), jnp.asarray(frame.hole)
    top = jnp.maximum(0.6 * frame.reach / FIRST_RUNG, 2.0)
    ladder = FIRST_RUNG * top ** np.linspace(0 if rungs > 1 else 0.5, 1, rungs)
    anchors = jnp.concatenate([frame.clusters, jnp.zeros((rungs, d))])
    cluster_sizes = jnp.linalg.norm(frame.clusters, axis=1)
    size = jnp.concatenate([cluster_sizes, ladder])[:, None] / math.sqrt(d)
    width = jnp.concatenate([0.3 * cluster_sizes, 0.85 * ladder])[:, None] / math.sqrt(d)

    mass = jnp.exp(LogMasses(concentration, jnp.ones((len(size), 1))).draw(f"{name}_masses"))[:, 0]

    def normal(part: str, count: int, sd: float) -> Array:
        return sites.normal(f"{name}_{part}", np.zeros((len(size), count)), sd, "kernels")

    atoms = anchors + 0.5 * size * normal("atoms", d, 1.0)
    scales = width * jnp.exp(normal("log_widths", d, 0.7))
    rows, columns = np.tril_indices(d, -1)
    shear = jnp.zeros((len(size), d, d)).at[:, rows, columns].set(normal("shears", len(rows), 0.5))
    root = scales[..., None] * (hole + frame.edge[:, None] * shear)

    mean, ellipsoid = atoms @ hole.T, hole @ hole.T
    covariance = root @ root.mT + NARROWEST**2 * ellipsoid
    # No kernel is smaller than the edge, or it would stand in for diffusion.
    metric = frame.inverse_hole.T @ frame.inverse_hole
    square = ((covariance + outer(mean, mean)) * metric).sum((1, 2))
    growth = (at_least(1.0, square) / square)[:, None]
    kernels = NormalMixture(
        mass / mass.sum(), jnp.sqrt(growth) * mean, growth[..., None] * covariance
    )
    # At the edge, the hole removes half.
    return jnp.log(mass.sum()), HollowMixture(kernels, ellipsoid / math.log(4))
