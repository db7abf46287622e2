"""Each interval under a rough estimate of the process, to decide where effort should go."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.batching import in_blocks, over_draws
from jdbayes.dynamics import Dynamics
from jdbayes.likelihoods import step
from jdbayes.likelihoods.bridge import Leaps
from jdbayes.likelihoods.guides import FLOW_STEPS, Intervals, describe_intervals
from jdbayes.matrices import apply
from jdbayes.numerics import Floats, Integers, Leaf

MOST_SUBSTEPS = 48
# In diffusive steps, further than a path goes from its ends.
STRAYING = 5


class Source(Protocol):
    """A pytree that makes a process from a vector of parameters."""

    def dynamics(self, theta: Array) -> Any: ...


class Survey(NamedTuple):
    """`roughness` is dt over the shortest time in which the coefficients act near an interval.

    The probabilities, given its ends, of any jump and of several, come from one closed-form step.
    `landing_roughness` is the typical roughness of the intervals that hold one, and
    `noise_roughness` is the part of `roughness` that is due to sigma. An interval is `roomy` if
    the coefficients are defined as far from its ends as a path could stray.
    """

    intervals: Intervals
    roughness: Leaf
    expected_jumps: Leaf
    jump_probability: Leaf
    several_probability: Leaf
    noise_roughness: Leaf
    roomy: Leaf
    leaps: Leaps | None
    landing_roughness: float

    def take(self, index: Integers) -> "Survey":
        each = (jax.tree.map(lambda field: field[index], part) for part in self[:7])
        return Survey._make([*each, *self[7:]])

    def substeps(self, allowed: float) -> Integers:
        """Enough that no sub-step's roughness is above `allowed`, or half that around a jump."""
        # Where jumps land somewhere stiff, any interval may hide one that relaxed.
        stiffness = self.landing_roughness * (self.landing_roughness > 1)
        hidden = 3.2 * stiffness * np.sqrt(np.minimum(self.expected_jumps, 0.2))
        needed = np.maximum(self.roughness * (1 + self.jump_probability), hidden) / allowed
        return np.clip(np.ceil(needed), 1, MOST_SUBSTEPS).astype(int)


def _step_terms(source: Source, theta: Array, x: Array, y: Array, dt: Array) -> Array:
    return jnp.stack(step.log_terms(source.dynamics(theta), x, y, dt), axis=-1)


def closed_form_terms(source: Source, theta: Floats, x: Floats, y: Floats, dt: Floats) -> Floats:
    """One step's log density and its part without a jump, as (2, draw, point)."""

    def block(*pairs: Floats) -> Floats:
        return over_draws(_step_terms, source, theta, *pairs, batch=1).swapaxes(0, 1)

    return in_blocks(block, x, y, dt).T


def _pace(dynamics: Dynamics, states: Array) -> tuple:
    """How fast the coefficients act, in any units; the jump rate; and sigma's part in the first."""
    here, d = step.local(dynamics, states), states.shape[1]
    root, inverse_root = here.noise.roots()
    slope = inverse_root @ here.drift_slope @ root
    pace = ((slope.mT @ slope) ** 2).sum((1, 2)) ** 0.25  # near the largest singular value
    stretches = (here.noise.stretch(shock + 0 * states) for shock in np.eye(d))
    of_noise = sum(((inverse_root @ stretch @ root) ** 2).sum((1, 2)) for stretch in stretches) / d
    if dynamics.has_jumps:  # a jump that changes the rate makes the order of events matter
        square = jax.vmap(lambda state: dynamics.sizes_at(state).mean_square())(states)
        pace += 3 * jnp.sqrt((square * here.rate_slope**2).sum(1))
    return pace + of_noise, here.rate, of_noise


def _survey(source: Source, theta: Array, x: Array, y: Array, dt: Array) -> tuple:
    dynamics, ends = source.dynamics(theta), jnp.concatenate([x, y])
    sigma = jax.vmap(dynamics.sigma_at)(ends)
    reach = jnp.sqrt(jnp.tile(dt, 2))[:, None] * apply(sigma, jnp.ones_like(ends))
    (whole, few), (quiet, _) = jax.lax.map(
        lambda several: step.log_terms(dynamics, x, y, dt, several), jnp.array([1.0, 0.0])
    )
    jump, several = (jnp.clip(-jnp.expm1(part - whole), 0, 1) for part in (quiet, few))
    intervals = describe_intervals(dynamics, x, y, dt)
    # After a jump the path may have been well beyond where it is next seen.
    landing = y + jump[:, None] * (intervals.behind[:, FLOW_STEPS // 3] - y)
    room = STRAYING * jnp.sqrt(jnp.tile(dt, 2)[:, None] * (sigma**2).sum(2))
    states = jnp.concatenate([ends - reach, ends + reach, landing, ends - room, ends + room])
    around = jnp.stack(_pace(dynamics, states)).reshape(3, 9, -1)
    (pace, rate, of_noise), roomy = around[:, :5], jnp.isfinite(around[0]).all(0)
    pace = jnp.fmax(jnp.sqrt(jnp.nanmean(pace[:4] ** 2, 0)), pace[4])
    rate, of_noise = jnp.nanmax(rate, 0), jnp.nanmax(of_noise, 0)
    return intervals, dt * (pace + rate), dt * rate, jump, several, dt * of_noise, roomy


def _jump_and_blur(source: Source, theta: Array, state: Array, h: float) -> tuple | None:
    dynamics = source.dynamics(theta)
    sigma = dynamics.sigma_at(state)
    return (
        (dynamics.mixture_at(state).matched(), h * sigma @ sigma.T) if dynamics.has_jumps else None
    )


def survey(source: Source, theta: Floats, x: Floats, y: Floats, dt: Floats | float) -> Survey:
    """For states (n, d)."""
    dt = np.broadcast_to(dt, len(x))
    each = in_blocks(lambda *pairs: over_draws(_survey, source, theta, *pairs, batch=1), x, y, dt)
    if not (defined := np.isfinite(each[1] + each[3])).all():
        raise ValueError(
            f"The process is not defined at {x[np.argmin(defined)]}: its coefficients must be "
            "finite there, with sigma invertible and the rate not negative."
        )
    central = x[np.argmin((((x - np.median(x, 0)) / (x.std(0) + 1e-100)) ** 2).sum(1))]
    jump = over_draws(_jump_and_blur, source, theta, central, np.median(dt) / 4, batch=1)
    landing = np.sqrt(np.average(each[1] ** 2, weights=each[3] + 1e-100))
    return Survey._make([*each, jump and Leaps.near(*jump), landing])
