"""What is left of a step for its jumps to explain."""

from typing import NamedTuple

from jax import Array


class Gap(NamedTuple):
    """For jumps at one time within each of n steps: the weight of that case, the move (n, d) less
    the drift, and the diffusion's variance, as a multiple of the noise's fixed matrix."""

    weight: Array
    residual: Array
    variance: Array
