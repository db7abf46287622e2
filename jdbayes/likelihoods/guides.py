"""The flows that guide imputed paths before and after their jumps. They need only be near."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.numerics import TINY, Integers, Leaf

FLOW_STEPS = 16
# How far from the observation, in diffusive steps, the flow after a jump may end.
MISSES = np.linspace(-3, 3, 19)


class Intervals(NamedTuple):
    """End points, the time between them, and guides that are fixed before sampling.

    `ahead` (interval, time, d) is the flow of the drift from x at evenly spaced times, and `behind`
    the way to y of a path that has jumped.
    """

    x: Leaf
    y: Leaf
    dt: Leaf
    ahead: Leaf
    behind: Leaf

    def take(self, index: Integers) -> "Intervals":
        return Intervals(*(field[index] for field in self))


def _flow(dynamics: Dynamics, start: Array, h: Array, limit: Array) -> Array:
    def advance(state: Array, _: None) -> tuple[Array, Array]:
        # Backward flows blow up, and forward ones may be stiff.
        moved = state + jnp.clip(
            h * jnp.nan_to_num(dynamics.drift_at(state)), -limit / 4, limit / 4
        )
        return jnp.clip(moved, start - limit, start + limit), state

    return jax.lax.scan(advance, start, length=FLOW_STEPS + 1)[1]


def _after_a_jump(dynamics: Dynamics, ahead: Array, y: Array, dt: Array, limit: Array) -> Array:
    """A scalar path's mean velocity once it has jumped, summed back from y.

    A jump into a steep region relaxes, and can end anywhere. The flow that ends at y itself does
    not lead back there, so chains that it guided would seldom find such a path, or leave it.
    """
    step = jnp.abs(dynamics.sigma_at(y)[0, 0]) * jnp.sqrt(dt)
    ends = y + step * MISSES[:, None]
    flows = jax.vmap(lambda end: _flow(dynamics, end, -dt / FLOW_STEPS, 2 * limit))(ends)[
        :, ::-1, 0
    ]
    time, spacing = np.linspace(0, 1, FLOW_STEPS + 1), MISSES[1] - MISSES[0]
    # By end and time of the jump: the chance that it lands on that flow, and of so missing y.
    cell, law = (
        jnp.abs(jnp.asarray(jnp.gradient(flows, axis=0))),
        dynamics.mixture_at(ahead[0]).matched(),
    )
    spread = law.covariance[:, 0, 0] + (time * step**2 + cell**2 / 4)[..., None]
    excess = (flows - ahead[:, 0])[..., None] - law.mean[:, 0]
    landing = cell * ((jnp.exp(-(excess**2) / spread / 2) * jax.lax.rsqrt(spread)) @ law.weight)
    blur = 1 - time + spacing**2 / 4
    chance = (landing + TINY**0.5) * np.exp(-(MISSES[:, None] ** 2) / blur / 2) / np.sqrt(blur)
    jumped = jnp.cumsum(chance, 1)[:, :-1]
    moves = (jumped * jnp.diff(flows)).sum(0) / jumped.sum(0)
    return y - jnp.append(jnp.cumsum(moves[::-1])[::-1], 0)[:, None]


def describe_intervals(dynamics: Dynamics, x: Array, y: Array, dt: Array) -> Intervals:
    def one(x: Array, y: Array, dt: Array) -> Intervals:
        jump = dynamics.sizes_at(x).mean_square() if dynamics.has_jumps else 0.0
        diffusion = (dynamics.sigma_at(x) ** 2).sum(1) * dt
        limit = jnp.sqrt(jnp.maximum(jump, (y - x) ** 2) + diffusion)
        ahead = _flow(dynamics, x, dt / FLOW_STEPS, limit)
        if len(x) == 1 and dynamics.has_jumps:
            return Intervals(x, y, dt, ahead, _after_a_jump(dynamics, ahead, y, dt, limit))
        return Intervals(x, y, dt, ahead, _flow(dynamics, y, -dt / FLOW_STEPS, 0.7 * limit)[::-1])

    return jax.vmap(one)(x, y, dt)
