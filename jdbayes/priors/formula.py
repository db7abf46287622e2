"""Parameters with names: constants, and the coefficients of a user's own formula."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike


def parameter(name: str, prior: Any) -> Array:
    """A draw from a NumPyro prior, recorded under `name`; or a known value."""
    if isinstance(prior, dist.Distribution):
        return numpyro.deterministic(name, numpyro.sample(f"{name}_site", prior))
    return jnp.asarray(prior, float)


@dataclass(frozen=True, init=False)
class Formula:
    """A JAX function of one state and of named parameters, each with a NumPyro prior.

    `Formula(lambda x, a, b: a * x - b * x**3, a=dist.Normal(0, 2), b=dist.HalfNormal(2))` may be
    the drift, sigma or rate of `jump_diffusion`. A drift's `a` is reported as `drift_a`.
    """

    function: Callable[..., ArrayLike]
    priors: tuple[tuple[str, dist.Distribution], ...]

    def __init__(self, function: Callable[..., ArrayLike], /, **priors: dist.Distribution) -> None:
        if not callable(function):
            raise TypeError(f"A Formula starts with a function of the state, not {function!r}.")
        for name, prior in priors.items():
            if not isinstance(prior, dist.Distribution) or prior.is_discrete:
                raise TypeError(f"{name} needs a continuous NumPyro prior, not {prior!r}.")
        object.__setattr__(self, "function", function)
        object.__setattr__(self, "priors", tuple(priors.items()))

    def curve(self, part: str) -> Callable[[Array], ArrayLike]:
        values = {name: parameter(f"{part}_{name}", prior) for name, prior in self.priors}
        return lambda x: self.function(x, **values)
