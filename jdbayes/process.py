"""One concrete jump diffusion, to simulate and to evaluate."""

from dataclasses import dataclass
from numbers import Real

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jdbayes.dynamics import Dynamics
from jdbayes.likelihoods import scalar_density, vector_density
from jdbayes.numerics import Floats, compiled
from jdbayes.observations import MOST_DIMENSIONS, check_count, check_dt, check_pairs

TOLERANCE = 2e-4
VECTOR_TOLERANCE = 5e-3


@jax.tree_util.register_static
@dataclass(frozen=True)
class Known:
    """A process with no parameters, for the likelihoods, which take a source of processes."""

    process: Dynamics

    def dynamics(self, theta: Array) -> Dynamics:
        return self.process


def _simulate(
    process: Dynamics, start: Array, dt: float, key: Array, n: int, substeps: int
) -> Array:
    h = dt / substeps

    def jump(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, hazard, key = state
        key, size_key, wait_key = jax.random.split(key, 3)
        landed = x + process.sizes_at(x).sample(size_key)
        # The rest of this sub-step runs at the rate of the new state.
        left = hazard * process.rate_at(landed) / process.rate_at(x)
        return landed, left + jax.random.exponential(wait_key), key

    def substep(state: tuple[Array, Array, Array], noise: Array) -> tuple[tuple, None]:
        x, hazard, key = state
        for half in range(2):
            drift, kick = process.drift_at(x), process.sigma_at(x) @ noise[half] * jnp.sqrt(h / 2)
            x += h / 4 * (drift + process.drift_at(x + h / 2 * drift + kick)) + kick
            if half == 0 and process.has_jumps:
                due = x, hazard - h * process.rate_at(x), key
                x, hazard, key = jax.lax.while_loop(lambda state: state[1] < 0, jump, due)
        return (x, hazard, key), None

    def interval(state: tuple[Array, Array, Array], key: Array) -> tuple[tuple, Array]:
        state = jax.lax.scan(substep, state, jax.random.normal(key, (substeps, 2, len(start))))[0]
        return state, state[0]

    noise_key, wait_key, jump_key = jax.random.split(key, 3)
    state = start, jax.random.exponential(wait_key), jump_key
    return jnp.vstack([start, jax.lax.scan(interval, state, jax.random.split(noise_key, n))[1]])


_compiled_simulate = compiled(_simulate, "process", "n", "substeps")


@dataclass(frozen=True, eq=False)
class Process(Dynamics):
    """dX = drift(X) dt + sigma(X) dW + jumps, which come at rate(X) and are not compensated.

    Attributes:
        drift: The velocity between jumps: a number, or a JAX function of one state.
        sigma: Likewise; in several dimensions it may be a matrix.
        rate: Likewise: jumps per unit time.
        sizes: A NumPyro distribution of jump sizes, or a function from the state to one.
        dimension: The number of coordinates. By default, the fewest that the coefficients suit.
    """

    dimension: int | None = None

    def __post_init__(self) -> None:
        for name in ("sigma", "rate"):
            value = getattr(self, name)
            if isinstance(value, Real) and not 0 <= float(value) < np.inf:
                raise ValueError(f"{name} must be finite and not negative, but it is {value}.")
        if self.dimension is not None:
            check_count("dimension", self.dimension)
        if self.sizes is None and (callable(self.rate) or self.rate != 0):
            raise ValueError("A jump rate needs jump sizes: pass sizes=, a NumPyro distribution.")
        if not (self.sizes is None or callable(self.sizes)):
            raise TypeError(f"sizes must be a NumPyro distribution, not {self.sizes!r}.")

    @jax.enable_x64(True)
    def _coordinates(self) -> int:
        if self.dimension is not None:
            return self.dimension
        errors = []
        for d in range(1, MOST_DIMENSIONS + 1):
            try:
                self.check_shapes(d)
            except ValueError as error:
                errors.append(error)
            else:
                return d
        raise ValueError(f"The coefficients suit no dimension. {errors[0]} {errors[1]}")

    @jax.enable_x64(True)
    def simulate(
        self, n: int, dt: float, seed: int = 0, *, start: ArrayLike = 0.0, substeps: int = 32
    ) -> Floats:
        """A path of n + 1 points from `start`, which a number gives for every coordinate.

        Each of an interval's `substeps` is two Heun steps, with its jumps, however many, between.
        """
        first = (
            np.asarray(start, float).ravel()
            if np.ndim(start)
            else np.full(self._coordinates(), start, float)
        )
        self.check_shapes(len(first))
        sizes = {"n": check_count("n", n), "substeps": check_count("substeps", substeps)}
        path = np.array(
            _compiled_simulate(self, first, check_dt(dt), jax.random.key(seed), **sizes)
        )
        if not np.isfinite(path).all():
            raise FloatingPointError(
                f"The path is not finite from point {np.argmin(np.isfinite(path).all(1))} on. "
                "Check that the coefficients are defined from start= on, or raise substeps= if "
                "the drift is steep."
            )
        return path if np.ndim(start) or len(first) > 1 else path[:, 0]

    @jax.enable_x64(True)
    def transition_logpdf(self, x: ArrayLike, y: ArrayLike, dt: float) -> Floats:
        """The log density of y a time dt after x, pairwise.

        If the process has several coordinates they are the last axis, and each value is a Monte
        Carlo estimate with a standard error of about 0.005.
        """
        (starts, ends), d, dt = check_pairs(x, y), self._coordinates(), check_dt(dt)
        known = Known(self), np.zeros((1, 0))
        if d == 1:
            values = scalar_density.log_density(*known, starts.ravel(), ends.ravel(), dt, TOLERANCE)
            return values.reshape(starts.shape)[()]
        if starts.shape[-1:] != (d,):
            raise ValueError(f"The last axis of x and y must hold the process's {d} coordinates.")
        pairs = starts.reshape(-1, d), ends.reshape(-1, d)
        values = vector_density.log_density(*known, *pairs, dt, VECTOR_TOLERANCE).whole
        return values.reshape(starts.shape[:-1])[()]
