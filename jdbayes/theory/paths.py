"""The likelihood of a path that is seen at all times."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jdbayes.arguments import check_points
from jdbayes.numerics import Leaf
from jdbayes.process import Process
from jdbayes.theory.long_run import check_process


@jax.enable_x64(True)
def path_log_likelihood(
    process: Process, states: ArrayLike, times: ArrayLike, jumps: ArrayLike | None = None
) -> float:
    """Girsanov's log likelihood, in left-point sums over finely spaced `states`.

    `times` is the step, or the time of each state. `jumps` holds, for each step, the jump that
    ended it or zero, apart from any that belong to `known_jumps`. The difference between the values
    for two processes with the same sigma is their log likelihood ratio.
    """
    check_process("process", process)
    path = process.as_states("states", states)[0]
    moves, steps = np.diff(path, axis=0), check_points("times", times)
    steps = np.diff(steps) if steps.ndim else np.full(len(moves), steps)
    sizes = 0 * moves if jumps is None else process.as_states("jumps", jumps)[0]
    if len(steps) != len(moves) or len(sizes) != len(moves) or (steps <= 0).any():
        raise ValueError(
            "Give an increasing time for each state, and a jump or zero for each step."
        )

    def diffusion(x: Leaf, move: Leaf, h: Leaf) -> Array:
        drift, move = jnp.linalg.solve(
            process.sigma_at(x), jnp.stack([process.drift_at(x), move], 1)
        ).T
        return drift @ (move - h * drift / 2) - h * process.rate_at(x)

    def jump(x: Leaf, size: Leaf) -> Array:
        return jnp.log(process.rate_at(x) * process.sizes_at(x).density(size))

    total = float(jax.vmap(diffusion)(path[:-1], moves - sizes, steps).sum())
    if not (at := sizes.any(1)).any():
        return total
    before = (path[1:] - sizes)[at]
    return total + float(jax.vmap(jump)(before, sizes[at]).sum()) if process.has_jumps else -np.inf
