"""Sample sites that tell the sampler how to treat them."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import ndtr
from jax.typing import ArrayLike


def normal(
    name: str, loc: ArrayLike, scale: ArrayLike, role: str = "plain", lead: ArrayLike = 0.0
) -> Array:
    """A normal site, from which the search for a mode starts `lead` above the mean.

    A site whose `role` is "coefficients" is a vector whose prior scales depend on the sites whose
    role is "hyper". The sampler whitens it afresh for every value of those, which is cheaper for
    the role "scaled", where they depend on one amplitude. Sites that shape a mixture's kernels
    have the role "kernels".
    """
    law = dist.Normal(loc, scale)
    start = jnp.broadcast_to(loc + lead, law.batch_shape)
    infer = {"role": role, "start": start}
    return numpyro.sample(name, law.to_event(len(law.batch_shape)), infer=infer)


def uniform(name: str, shape: tuple[int, ...], role: str = "plain", lead: ArrayLike = 0.0) -> Array:
    """Uniform on (0, 1), by way of a standard normal site, whose tails are easier to sample."""
    return ndtr(normal(name, np.zeros(shape), 1.0, role, lead))
