"""Sample sites that tell the sampler how to treat them."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike


def normal(
    name: str, loc: ArrayLike, scale: ArrayLike, role: str = "plain", lead: float = 0.0
) -> Array:
    """A normal site, from which the search for a mode starts `lead` above the mean.

    A site whose `role` is "coefficients" is a vector whose prior scales depend on the sites whose
    role is "hyper". The sampler whitens it afresh for every value of those. Sites that shape the
    jump mixture have the role "kernels".
    """
    law = dist.Normal(loc, scale)
    start = jnp.broadcast_to(loc + lead, law.batch_shape)
    infer = {"role": role, "start": start}
    return numpyro.sample(name, law.to_event(len(law.batch_shape)), infer=infer)


def coefficients(name: str, scales: Sequence[ArrayLike]) -> Array:
    return normal(name, 0.0, jnp.hstack(scales), role="coefficients")
