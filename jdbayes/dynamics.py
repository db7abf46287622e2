"""The coefficients of one jump diffusion: all that a likelihood knows of a model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from jdbayes.laws import HollowMixture, NormalMixture, OtherLaw, ScaledLaw, size_law
from jdbayes.laws.derived import Blend, PushForward, small_mean
from jdbayes.laws.stable import StableTail, TruncatedStable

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


def of_vectors(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of states (d,) as a coefficient, which is handed scalars where d is 1."""
    return lambda *states: function(*map(jnp.atleast_1d, states))


@dataclass(frozen=True, eq=False)
class Dynamics:
    """dX = drift(X) dt + sigma(X) dW + jumps at rate(X) with law sizes(X), not compensated.

    Each coefficient is a constant or a function of one state. The methods take a state of shape
    (d,); a scalar process's functions are handed a scalar. With `jump`, `sizes` is the law of a
    mark, and jump(state, mark) the jump. `known_jumps` count only once `finite` has added them.
    A drift too jagged for the trapezoid rule is taken at the `left_point` of each sub-step.
    """

    drift: Coefficient = 0.0
    sigma: Coefficient = 1.0
    rate: Coefficient = 0.0
    sizes: Any = None
    jump: Callable[[Array, Array], ArrayLike] | None = None
    known_jumps: TruncatedStable | None = None
    left_point: bool = field(default=False, kw_only=True, repr=False)

    @property
    def has_jumps(self) -> bool:
        return self.sizes is not None

    def finite(self, dt: Array | float) -> "Dynamics":
        """With the known jumps that matter over dt among the others, and the rest as diffusion."""
        if (known := self.known_jumps) is None:
            return self

        def cutoff(x: Array) -> Array:
            return known.cutoff_for((self.sigma_at(x) ** 2).sum(1).min(), dt)

        def sigma(x: Array) -> Array:
            own, added = self.sigma_at(x), known.variance_under(cutoff(x))
            if len(x) == 1 or not jnp.ndim(value_at(self.sigma, x)):
                return jnp.sqrt(own[0, 0] ** 2 + added)
            return jnp.linalg.cholesky(own @ own.T + added * jnp.eye(len(x)))

        def rate(x: Array) -> Array:
            return self.rate_at(x) + len(x) * known.rate_above(cutoff(x))

        def sizes(x: Array) -> Any:
            tail = StableTail(known, cutoff(x), len(x))
            share = 1 - self.rate_at(x) / rate(x)
            return Blend(self.sizes_at(x), tail, share) if self.has_jumps else tail

        parts = lambda x: self.drift_at(x) - known.compensation(cutoff(x)), sigma, rate, sizes
        coefficients: Any = map(of_vectors, parts)
        return Dynamics(*coefficients, left_point=self.left_point)

    def compensation_at(self, state: Array) -> Array:
        """The compensated drift, with a cut at jumps of norm 1, less the drift between jumps."""
        if not self.has_jumps:
            return jnp.zeros_like(state)
        return self.rate_at(state) * small_mean(self.sizes_at(state), len(state))

    @property
    def jumps_vary(self) -> bool:
        """Whether their law or their rate may depend on the state."""
        return self.jump is not None or is_function(self.sizes) or is_function(self.rate)

    def uncompensated(self, d: int | None = None) -> Any:
        """The process whose compensated drift is this one's `drift`. It is quicker given d."""
        if d and not self.jumps_vary:
            fixed = jax.lax.optimization_barrier(self.compensation_at(jnp.zeros(d)))
            return replace(self, drift=of_vectors(lambda x: self.drift_at(x) - fixed))
        return replace(self, drift=of_vectors(lambda x: self.drift_at(x) - self.compensation_at(x)))

    def over(self, span: Array | float) -> "Dynamics":
        """The coefficients as they appear between observations this far apart."""
        return self

    def log_lattice_mass(self, state: Array, span: Array | float) -> Array | float:
        """The log of what a step's density adds up to over the values that can be observed."""
        return 0.0

    def exact_density(self) -> Callable[..., tuple[Array, Array]] | None:
        """If it is known: from scalar starts, ends and steps, log p and its part without a jump."""
        return None

    def is_exact(self, state: Array, span: Array | float) -> Array | bool:
        """Whether `exact_density` holds for so long a step."""
        return False

    def confined(self, state: Array) -> Array:
        """Where a simulated step that ends at `state` is put."""
        return state

    def check_shapes(self, d: int) -> None:
        """Raise unless every coefficient suits a state with d coordinates."""
        axes = {"drift": (0, 1), "sigma": (0, 1, 2), "rate": (0,), "sizes": (1,), "jump": (1,)}

        def value(name: str, state: Array) -> Array:
            if name == "jump":
                return self.jump_at(state, state)
            if name != "sizes":
                return jnp.asarray(value_at(getattr(self, name), state))
            return self.marks_at(state).mean_square() if self.has_jumps else state

        for name, allowed in axes.items():
            try:
                shape = jax.eval_shape(partial(value, name), np.zeros(d)).shape
            except (TypeError, ValueError, IndexError) as error:
                raise ValueError(f"{name} fails on a state of {d} coordinates: {error}") from error
            if shape not in [count * (d,) for count in allowed]:
                raise ValueError(f"{name} has shape {shape}, but the state has {d} coordinates.")

    def has_closed_form(self, state: Array) -> bool:
        return not self.has_jumps or not isinstance(self.sizes_at(state), OtherLaw)

    def drift_at(self, state: Array) -> Array:
        return jnp.zeros_like(state) + jnp.asarray(value_at(self.drift, state))

    def sigma_at(self, state: Array) -> Array:
        sigma = jnp.asarray(value_at(self.sigma, state), float)
        return sigma if sigma.ndim == 2 else sigma * jnp.eye(len(state))

    def rate_at(self, state: Array) -> Array:
        return jnp.asarray(value_at(self.rate, state) if self.has_jumps else 0.0, float)

    def marks_at(self, state: Array) -> Any:
        return size_law(value_at(self.sizes, state))

    def sizes_at(self, state: Array) -> Any:
        law = self.marks_at(state)
        return law if self.jump is None else PushForward(law, partial(self.jump_at, state))

    def jump_at(self, state: Array, mark: Array) -> Array:
        if self.jump is None:
            return mark
        size = self.jump(state[0], mark[0]) if state.shape == (1,) else self.jump(state, mark)
        return jnp.atleast_1d(jnp.asarray(size, float))

    def mixture_at(self, state: Array) -> Any:
        sizes = self.sizes_at(state)
        if isinstance(sizes, OtherLaw):
            raise ValueError(
                f"This needs jump sizes that are normal or a mixture of normals, not "
                f"{type(sizes.law).__name__}. Approximate the law by a MixtureSameFamily of them."
            )
        return sizes


@dataclass(frozen=True, eq=False, kw_only=True)
class Solved(Dynamics):
    """A scalar process of which more is known than its coefficients.

    `density` is one of `likelihoods.exact`, and holds up to `most_jumps` expected in a step.
    """

    density: Callable[..., tuple[Array, Array]] | None = None
    most_jumps: float = np.inf
    positive: bool = False

    def exact_density(self) -> Callable[..., tuple[Array, Array]] | None:
        density = self.density
        return density and (lambda x, y, h, wider=1.0: density(x, y, h, wider))

    def is_exact(self, state: Array, span: Array | float) -> Array | bool:
        return self.density is not None and self.rate_at(state) * span <= self.most_jumps

    def confined(self, state: Array) -> Array:
        return jnp.abs(state) if self.positive else state


@dataclass(frozen=True, eq=False, kw_only=True)
class Rounded(Dynamics):
    """A process as it appears once rounded: each step gains a `variance` and leans to one side.

    Spread over the step as more diffusion and drift, that suits every likelihood.
    """

    process: Dynamics
    variance: Callable[[Array], Array]
    lean: Callable[[Array], Array]

    @classmethod
    def of(
        cls, process: Dynamics, variance: Callable, lean: Callable, span: Array | float
    ) -> "Rounded":
        def drift(x: Array) -> Array:
            return process.drift_at(jnp.atleast_1d(x)).reshape(jnp.shape(x)) + lean(x) / span

        def widened(root: Array, x: Array | None) -> Array:
            if root.size == 1:
                return jnp.sqrt(root[0, 0] ** 2 + variance(x) / span)
            return jnp.linalg.cholesky(root @ root.T + jnp.diag(variance(x)) / span)

        def sigma(x: Array) -> Array:
            return widened(process.sigma_at(jnp.atleast_1d(x)), x)

        own = process.sigma
        noise = Scaled(widened(own.base, None), own.factor) if isinstance(own, Scaled) else sigma
        own_fields = {"process": process, "variance": variance, "lean": lean}
        jumps = process.rate, process.sizes, process.jump
        return cls(drift, noise, *jumps, left_point=process.left_point, **own_fields)  # type: ignore[arg-type]

    def over(self, span: Array | float) -> "Rounded":
        return self.of(self.process, self.variance, self.lean, span)

    def exact_density(self) -> Callable[..., tuple[Array, Array]] | None:
        if (density := self.process.exact_density()) is None:
            return None

        def widened(x: Array, y: Array, h: Array) -> tuple[Array, Array]:
            own = h * jax.vmap(self.process.sigma_at)(x[:, None])[:, 0, 0] ** 2
            return density(x, y - self.lean(x), h, jnp.sqrt(1 + self.variance(x) / own))

        return widened

    def is_exact(self, state: Array, span: Array | float) -> Array | bool:
        return self.process.is_exact(state, span)

    def log_lattice_mass(self, state: Array, span: Array | float) -> Array | float:
        """It exceeds zero only where sigma is well under a tick, and then keeps sigma up."""
        if len(state) > 1:
            return 0.0
        ratio = self.process.sigma_at(state)[0, 0] ** 2 * span / self.variance(state[0])
        return jnp.log1p(2 * jnp.exp(-(np.pi**2) / 3 * (1 + ratio)))
