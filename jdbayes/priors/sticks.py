"""Truncated stick-breaking weights, with breaks that are Beta(1, concentration)."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import log_ndtr, ndtri

from jdbayes.numerics import Leaf
from jdbayes.priors import sites

# The log of a weight that counts as zero.
UNUSED = -1e4


def log_weights_from(kept: Array) -> Array:
    """From the log of the share that each break leaves. The last weight takes what remains."""
    zero = jnp.zeros((*kept.shape[:-1], 1))
    broken = jnp.concatenate([jnp.log(-jnp.expm1(kept)), zero], -1)
    return broken + jnp.concatenate([zero, jnp.cumsum(kept, -1)], -1)


def draw_log_weights(name: str, concentration: float, count: int, used: Leaf = None) -> Array:
    """Of `count` sticks, truncated at the first `used`. The search starts at equal weights."""
    if count == 1:
        return jnp.zeros(1)
    after = (count if used is None else used) - 1.0 - np.arange(count - 1)
    even = jnp.where(after > 0, ndtri((after / (after + 1)) ** concentration), 0.0)
    breaks = sites.normal(name, np.zeros(count - 1), 1.0, "kernels", lead=even)
    return log_weights_from(jnp.where(after > 0, log_ndtr(breaks) / concentration, UNUSED))
