"""The coefficients of one jump diffusion: all that a likelihood knows of a model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from jdbayes.laws import HollowMixture, NormalMixture, OtherLaw, ScaledLaw, size_law

type Coefficient = ArrayLike | Callable[[Array], ArrayLike]


@dataclass(frozen=True, eq=False)
class Scaled:
    """A lower triangular sigma, or a mixture of sizes, times a scalar function of the state.

    In several dimensions this form lets a likelihood factorise `base` once for all states.
    """

    base: Any
    factor: Callable[[Array], Array]

    def __call__(self, state: Array) -> Any:
        if isinstance(self.base, NormalMixture | HollowMixture):
            return ScaledLaw(self.base, self.factor(state))
        return self.factor(state) * self.base


def is_function(coefficient: Any) -> bool:
    return callable(coefficient) and not isinstance(coefficient, dist.Distribution)


def value_at(coefficient: Any, state: Array) -> Any:
    if not is_function(coefficient):
        return coefficient
    return coefficient(state[0] if state.shape == (1,) else state)


@dataclass(frozen=True, eq=False)
class Dynamics:
    """dX = drift(X) dt + sigma(X) dW + jumps at rate(X) with law sizes(X), not compensated.

    Each coefficient is a constant or a function of one state. The methods take a state of shape
    (d,); a scalar process's functions are handed a scalar.
    """

    drift: Coefficient = 0.0
    sigma: Coefficient = 1.0
    rate: Coefficient = 0.0
    sizes: Any = None

    @property
    def has_jumps(self) -> bool:
        return self.sizes is not None

    def check_shapes(self, d: int) -> None:
        """Raise unless every coefficient suits a state with d coordinates."""
        axes = {"drift": (0, 1), "sigma": (0, 1, 2), "rate": (0,), "sizes": (1,)}

        def value(name: str, state: Array) -> Array:
            if name != "sizes":
                return jnp.asarray(value_at(getattr(self, name), state))
            return self.sizes_at(state).mean_square() if self.has_jumps else state

        for name, allowed in axes.items():
            try:
                shape = jax.eval_shape(partial(value, name), np.zeros(d)).shape
            except (TypeError, ValueError, IndexError) as error:
                raise ValueError(f"{name} fails on a state of {d} coordinates: {error}") from error
            if shape not in [count * (d,) for count in allowed]:
                raise ValueError(f"{name} has shape {shape}, but the state has {d} coordinates.")

    def is_normal_mixture(self, state: Array) -> bool:
        return not self.has_jumps or not isinstance(self.sizes_at(state), OtherLaw)

    def drift_at(self, state: Array) -> Array:
        return jnp.zeros_like(state) + jnp.asarray(value_at(self.drift, state))

    def sigma_at(self, state: Array) -> Array:
        sigma = jnp.asarray(value_at(self.sigma, state), float)
        return sigma if sigma.ndim == 2 else sigma * jnp.eye(len(state))

    def rate_at(self, state: Array) -> Array:
        return jnp.asarray(value_at(self.rate, state) if self.has_jumps else 0.0, float)

    def sizes_at(self, state: Array) -> Any:
        return size_law(value_at(self.sizes, state))

    def mixture_at(self, state: Array) -> Any:
        sizes = self.sizes_at(state)
        if isinstance(sizes, OtherLaw):
            raise ValueError(
                f"This needs jump sizes that are normal or a mixture of normals, not "
                f"{type(sizes.law).__name__}. Approximate the law by a MixtureSameFamily of them."
            )
        return sizes
