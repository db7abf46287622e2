"""The jump measure: a total rate times a stick-breaking mixture of normals, away from zero."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from jdbayes.dynamics import NormalMixture
from jdbayes.priors.frame import Frame

type Sizes = Callable[[Array, Array], NormalMixture]

# Jumps per observation: log-normal, from one in thousands to more than one.
LOG_COUNT = dist.Normal(math.log(0.03), 2.0, validate_args=False)
# No kernel is narrower than this share of the edge: diffusion would hide the difference.
NARROWEST = 0.17
WIDEST = 0.45
FIRST_RUNG = 1.2


def _at_least(floor: Array, value: Array) -> Array:
    """A smooth maximum, within 2% of `value` once that is twice the floor."""
    return floor * jnp.sqrt(jnp.sqrt(1 + (value * (1 / floor)) ** 4))


class LogMasses(dist.Distribution):
    """Logs of total * weights: a log-normal total and truncated stick-breaking weights.

    The breaks are Beta(1, concentration), and the last weight takes what remains. In these
    coordinates a well-measured mass does not depend on its ill-measured neighbours, which NUTS
    finds far easier than the breaks themselves.
    """

    support = dist.constraints.real_vector

    def __init__(self, count: int, concentration: float) -> None:
        self.concentration = concentration
        super().__init__(event_shape=(count,))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:  # type: ignore[override]
        total_key, break_key = jax.random.split(key)
        shape = (*sample_shape, self.event_shape[0] - 1)
        kept = -jax.random.exponential(break_key, shape) / self.concentration
        zero = jnp.zeros((*sample_shape, 1))
        broken = jnp.concatenate([jnp.log(-jnp.expm1(kept)), zero], -1)
        remaining = jnp.concatenate([zero, jnp.cumsum(kept, -1)], -1)
        return LOG_COUNT.sample(total_key, (*sample_shape, 1)) + broken + remaining

    def log_prob(self, value: Array) -> Array:  # type: ignore[override]
        count = self.event_shape[0]
        remaining = jnp.log(jnp.exp(value) @ np.tril(np.ones((count, count))))
        breaks = (count - 1) * math.log(self.concentration) + (value - remaining)[..., :-1].sum(-1)
        last = self.concentration * (value[..., -1] - remaining[..., 0])
        return LOG_COUNT.log_prob(remaining[..., 0]) + breaks + last


class _Recentred(dist.Distribution):
    """The law of a vector whose two interleaved sides are each shifted to have mean `centre(side)`.

    If `centre` moves one for one with a shift of its argument, this preserves volume, and it turns
    the curved ridge on which the centre is constant into a flat one.
    """

    support = dist.constraints.real_vector

    def __init__(self, law: dist.Distribution, centre: Callable[[Array], Array]) -> None:
        self.law, self.centre = law, centre
        super().__init__(event_shape=law.event_shape)

    def shift(self, value: Array) -> Array:
        sides = value.reshape(*value.shape[:-1], -1, 2)
        return jnp.tile(self.centre(sides) - sides.mean(-2), sides.shape[-2])

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:  # type: ignore[override]
        value = jnp.asarray(self.law.sample(key, sample_shape))
        return value + self.shift(value)

    def log_prob(self, value: Array) -> Array:  # type: ignore[override]
        return jnp.asarray(self.law.log_prob(value - self.shift(value)))


def _sample_with_centre(
    name: str, law: dist.Distribution, start: Array, centre: Callable[[Array], Array]
) -> Array:
    """A draw from `law`, through a site in which each side's centre is a linear coordinate."""
    recentred = _Recentred(law, centre)
    infer = {"role": "kernels", "start": start + recentred.shift(start)}
    value = numpyro.sample(name, recentred, infer=infer)
    return value - recentred.shift(value)


@dataclass(frozen=True)
class StickBreakingMixture:
    """A truncated Dirichlet process mixture of normal kernels, with a soft hole at the origin.

    Weights, atoms and widths are all inferred. Each atom's prior is centred on its own rung of a
    geometric ladder, from the hole's edge to the largest move, on either side of zero: the ladder
    covers every size and spares the sampler the modes that swapping atoms would make. Sticks break
    from the inner rungs outward. `rungs`, the number a side, follows the data unless given.

    A learned rate levels off at `most_per_step` jumps per observation. The hole is set by the
    typical move, so jumps more frequent than that would be the typical move: they are diffusion.
    """

    concentration: float = 2.0
    rungs: int | None = None
    most_per_step: float = 1.0

    def __call__(self, name: str, frame: Frame) -> tuple[Array, Sizes]:
        """The log of the jumps expected per observation, and their law given a state and a scale."""
        rungs = self.rungs or frame.rungs
        span = jnp.log(jnp.maximum(0.7 * frame.reach / (FIRST_RUNG * frame.edge), 2.5))
        spacing = span / max(rungs - 1, 1)
        ladder = math.log(FIRST_RUNG) + spacing * np.repeat(np.arange(rungs), 2)
        start = jnp.full(2 * rungs, LOG_COUNT.loc - math.log(2 * rungs))
        masses = LogMasses(2 * rungs, self.concentration)
        # Neighbouring kernels can trade mass and place, but each side's total, mean size and width are
        # well measured. The innermost kernels blend with the diffusion, so count for less in those.
        visible = 1 / (1 + jnp.exp(6 * (math.log(1.6) - ladder))).reshape(-1, 2)
        log_mass = _sample_with_centre(
            f"{name}_log_masses",
            masses,
            start,
            lambda sides: jnp.log((jnp.exp(sides) * visible).sum(-2)),
        )
        mass = jnp.exp(log_mass)
        seen = mass.reshape(-1, 2) * visible
        weight = seen / seen.sum(0)

        def weighted(label: str, loc: Array, scale: Array | float) -> Array:
            law = dist.Normal(loc, scale).to_event(1)
            return _sample_with_centre(label, law, loc, lambda sides: (weight * sides).sum(-2))

        position = weighted(f"{name}_atoms", ladder, 0.4 * spacing)
        width = weighted(f"{name}_widths", jnp.zeros(2 * rungs), 1.0)
        atom, share = jnp.exp(position), WIDEST * jax.nn.sigmoid(width)

        def sizes(x: Array, scale: Array) -> NormalMixture:
            edge = frame.edge_at(x)
            square = _at_least(edge**2, (atom * (scale * frame.edge)) ** 2)
            variance, size = _at_least((NARROWEST * edge) ** 2, share**2 * square), jnp.sqrt(square)
            mean = np.tile([1.0, -1.0], rungs) * size
            return NormalMixture(mass / mass.sum(), mean[:, None], variance[:, None, None])

        return jnp.log(mass.sum()), sizes
