"""Laws of the jump mixture's masses and shapes, in coordinates that NUTS finds easy.

Neighbouring kernels can trade mass, place and width, while the data pin down each side's total,
mean and spread. In the natural coordinates those constraints are thin curved ridges. Here each of
the three is the plain average of some coordinates, so the ridges are flat and a mass matrix
removes them. Arrays end in axes (rung, side).
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from jdbayes.priors.sticks import log_weights_from

# Jumps per observation: log-normal, from one in thousands to more than one.
LOG_COUNT = dist.Normal(math.log(0.03), 2.0, validate_args=False)


def at_least(floor: Array | float, value: Array) -> Array:
    """A smooth maximum, within 2% of `value` once that is twice the floor."""
    return floor * jnp.sqrt(jnp.sqrt(1 + (value * (1 / floor)) ** 4))


def _side_sum(values: Array) -> Array:
    return values.sum(-2, keepdims=True)


def _side_mean(values: Array) -> Array:
    return values.mean(-2, keepdims=True)


class Flattened(dist.Distribution):
    """A law restated in other coordinates. Subclasses give the law and the map both ways."""

    def __init__(self, start: Array) -> None:
        self.start = start
        super().__init__(event_shape=start.shape)

    @property
    def support(self) -> dist.constraints.Constraint:
        return dist.constraints.independent(dist.constraints.real, len(self.event_shape))

    def natural_sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        raise NotImplementedError

    def natural_log_prob(self, natural: Array) -> Array:
        raise NotImplementedError

    def flatten(self, natural: Array) -> Array:
        raise NotImplementedError

    def natural(self, value: Array) -> tuple[Array, Array | float]:
        """The inverse of `flatten`, and its log Jacobian."""
        raise NotImplementedError

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.flatten(self.natural_sample(key, sample_shape))

    def log_prob(self, value: Array) -> Array:
        natural, log_jacobian = self.natural(value)
        return self.natural_log_prob(natural) + log_jacobian

    def draw(self, name: str) -> Array:
        """Make a site of this law, and return its value in the natural coordinates."""
        infer = {"role": "kernels", "start": self.flatten(self.start)}
        return self.natural(numpyro.sample(name, self, infer=infer))[0]


class LogMasses(Flattened):
    """Logs of total * weights: a log-normal total and truncated stick-breaking weights.

    The breaks are Beta(1, concentration), and the last weight takes what remains. `visible` says
    how much each kernel counts toward its side's well-measured total.
    """

    def __init__(self, concentration: float, visible: Array) -> None:
        self.concentration, self.visible = concentration, visible
        super().__init__(jnp.full(visible.shape, LOG_COUNT.loc - math.log(visible.size)))

    def natural_sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        total_key, break_key = jax.random.split(key)
        kept = (
            -jax.random.exponential(break_key, (*shape, self.visible.size - 1)) / self.concentration
        )
        logs = LOG_COUNT.sample(total_key, (*shape, 1)) + log_weights_from(kept)
        return logs.reshape(shape + self.event_shape)

    def natural_log_prob(self, natural: Array) -> Array:
        count = self.visible.size
        logs = natural.reshape(*natural.shape[:-2], count)
        remaining = jnp.log(jnp.exp(logs) @ np.tril(np.ones((count, count))))
        breaks = (count - 1) * math.log(self.concentration) + (logs - remaining)[..., :-1].sum(-1)
        last = self.concentration * (logs[..., -1] - remaining[..., 0])
        return LOG_COUNT.log_prob(remaining[..., 0]) + breaks + last

    def _shift(self, logs: Array) -> Array:
        return jnp.log(_side_sum(jnp.exp(logs) * self.visible)) - _side_mean(logs)

    def flatten(self, natural: Array) -> Array:
        return natural + self._shift(natural)

    def natural(self, value: Array) -> tuple[Array, float]:
        return value - self._shift(value), 0.0


class Shapes(Flattened):
    """Independent normals for the kernels' log sizes, stacked on their log relative widths.

    `weight` is each kernel's share of its side.
    """

    def __init__(self, loc: Array, scale: Array, weight: Array) -> None:
        self.law, self.weight = dist.Normal(loc, scale).to_event(3), weight
        super().__init__(loc)

    def natural_sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self.law.sample(key, shape)

    def natural_log_prob(self, natural: Array) -> Array:
        return self.law.log_prob(natural)

    def _moments(self, shapes: Array) -> tuple[Array, Array, Array, Array]:
        """Sizes, widths, each side's mean size, and the log of its spread over its mean width."""
        size, width = shapes[..., 0, :, :], shapes[..., 1, :, :]
        mean = _side_sum(self.weight * size)
        variance = _side_sum(self.weight * (jnp.exp(2 * width) + (size - mean) ** 2))
        return size, width, mean, jnp.log(variance) / 2 - _side_mean(width)

    def flatten(self, natural: Array) -> Array:
        size, width, mean, excess = self._moments(natural)
        return jnp.stack([mean + (size - _side_mean(size)) * jnp.exp(excess), width + excess], -3)

    def natural(self, value: Array) -> tuple[Array, Array]:
        size, width, mean, excess = self._moments(value)
        shapes = jnp.stack(
            [_side_mean(size) + (size - mean) * jnp.exp(-excess), width - excess], -3
        )
        return shapes, (1 - size.shape[-2]) * excess.sum((-1, -2))
