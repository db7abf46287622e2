"""One concrete jump diffusion, to simulate and to evaluate."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jdbayes.arguments import check_count, check_dt, check_pairs, check_points
from jdbayes.compiled_code import compiled
from jdbayes.dynamics import Coefficient, Dynamics
from jdbayes.laws import NormalMixture
from jdbayes.laws.derived import CloudLaw
from jdbayes.laws.stable import TruncatedStable
from jdbayes.likelihoods import scalar_density, vector_density
from jdbayes.limits import MOST_DIMENSIONS
from jdbayes.numerics import Floats
from jdbayes.simulation import walk

TOLERANCE = 2e-4
VECTOR_TOLERANCE = 5e-3


@jax.tree_util.register_static
@dataclass(frozen=True)
class Known:
    """A process with no parameters, for the likelihoods, which take a source of processes.

    Any known small jumps are resolved for steps of `dt`.
    """

    process: Dynamics
    dt: float = 1.0

    @classmethod
    def over(cls, process: Dynamics, dt: float) -> "Known":
        return cls(process, dt) if process.known_jumps else cls(process)  # which compiles once

    def dynamics(self, theta: Array) -> Dynamics:
        return self.process.finite(self.dt)


def _simulate(
    process: Dynamics, start: Array, dt: float, key: Array, n: int, substeps: int
) -> Array:
    def interval(x: Array, key: Array) -> tuple[Array, Array]:
        end = walk(process.finite(dt), x, dt, 2 * substeps, key)[0]
        return end, end

    return jnp.vstack([start, jax.lax.scan(interval, start, jax.random.split(key, n))[1]])


_compiled_simulate = compiled(_simulate, "process", "n")


@dataclass(frozen=True, eq=False)
class Process(Dynamics):
    """dX = drift(X) dt + sigma(X) dW + jumps, which come at rate(X) and are not compensated.

    Attributes:
        drift: The velocity between jumps: a number, or a JAX function of one state.
        sigma: Likewise; in several dimensions it may be a matrix.
        rate: Likewise: jumps per unit time.
        sizes: A NumPyro distribution of jump sizes, or a function from the state to one.
        jump: A JAX function of a state and a mark, which gives the jump. `sizes` is then the law of
            the marks.
        known_jumps: A `jd.TruncatedStable`: infinitely many small jumps, which are compensated.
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
        if not (
            self.sizes is None
            or callable(self.sizes)
            or isinstance(self.sizes, NormalMixture | CloudLaw)
        ):
            raise TypeError(f"sizes must be a NumPyro distribution, not {self.sizes!r}.")
        if self.jump is not None and not (callable(self.jump) and self.has_jumps):
            raise TypeError("jump must be a function jump(x, z), with the law of z given as sizes.")
        if not isinstance(self.known_jumps, TruncatedStable | None):
            raise TypeError(f"known_jumps must be a jd.TruncatedStable, not {self.known_jumps!r}.")

    @jax.enable_x64(True)
    def coordinates(self) -> int:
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

    def as_states(self, name: str, points: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
        """Points as (n, d), and the shape that they came in, less any axis of coordinates."""
        values, d = check_points(name, points), self.coordinates()
        if d > 1 and values.shape[-1:] != (d,):
            raise ValueError(f"The last axis of {name} must hold the process's {d} coordinates.")
        return values.reshape(-1, d), values.shape[: values.ndim - (d > 1)]

    @jax.enable_x64(True)
    def compensated_drift(self, x: ArrayLike) -> Floats:
        """The drift plus the mean velocity of the jumps whose norm is at most 1."""
        states = self.as_states("x", x)[0]
        values = jax.vmap(lambda at: self.drift_at(at) + self.compensation_at(at))(states)
        return np.reshape(np.asarray(values), np.shape(x))[()]

    @classmethod
    def from_compensated(cls, drift: Coefficient, **coefficients: Any) -> "Process":
        """The process whose `compensated_drift` is `drift`."""
        return cls(drift, **coefficients).uncompensated()

    @jax.enable_x64(True)
    def levy_density(self, z: ArrayLike, x: ArrayLike = 0.0) -> Floats:
        """Jumps of size z per unit time and size, at one state x, apart from any `known_jumps`."""
        sizes, shape = self.as_states("z", z)
        state = jnp.broadcast_to(check_points("x", x), sizes.shape[1:])
        if not self.has_jumps:
            return np.zeros(shape)[()]
        density = self.rate_at(state) * self.sizes_at(state).density(sizes)
        return np.asarray(density).reshape(shape)[()]

    @jax.enable_x64(True)
    def simulate(
        self, n: int, dt: float, seed: int = 0, *, start: ArrayLike = 0.0, substeps: int = 32
    ) -> Floats:
        """A path of n + 1 points from `start`, which a number gives for every coordinate.

        An interval has two Heun steps for each of its `substeps`, and more at jumps and wherever
        the process is stiff.
        """
        first = (
            np.asarray(start, float).ravel()
            if np.ndim(start)
            else np.full(self.coordinates(), start, float)
        )
        if self.dimension not in (None, len(first)):
            raise ValueError(f"start must have {self.dimension} coordinates, not {len(first)}.")
        self.check_shapes(len(first))
        sizes = {"n": check_count("n", n), "substeps": check_count("substeps", substeps)}
        path = np.array(
            _compiled_simulate(self, first, check_dt(dt), jax.random.key(seed), **sizes)
        )
        if not np.isfinite(path).all():
            raise FloatingPointError(
                f"The path is not finite from point {np.argmin(np.isfinite(path).all(1))} on. "
                "Check that the coefficients are defined from start= on, and that the process "
                "does not explode."
            )
        return path if np.ndim(start) or len(first) > 1 else path[:, 0]

    @jax.enable_x64(True)
    def transition_logpdf(self, x: ArrayLike, y: ArrayLike, dt: float) -> Floats:
        """The log density of y a time dt after x, pairwise.

        If the process has several coordinates they are the last axis, and each value is a Monte
        Carlo estimate with a standard error of about 0.005.
        """
        (starts, ends), dt = check_pairs(x, y), check_dt(dt)
        (starts, shape), (ends, _) = (self.as_states("x and y", each) for each in (starts, ends))
        known, steps = (Known.over(self, dt), np.zeros((1, 0))), np.full(len(starts), dt)
        if starts.shape[1] == 1:
            values = scalar_density.log_density(*known, starts[:, 0], ends[:, 0], steps, TOLERANCE)
        else:
            values = vector_density.log_density(*known, starts, ends, steps, VECTOR_TOLERANCE).whole
        return values.reshape(shape)[()]
