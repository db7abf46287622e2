"""The semigroup of a jump diffusion, and the weak topology that it defines.

In one dimension it is the exponential of the generator. In several it is a mean over walkers, and
every process gets the same random numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike
from scipy import interpolate, optimize, stats

from jdbayes.arguments import check_count, check_dt, check_positive
from jdbayes.batching import over_draws
from jdbayes.dynamics import value_at
from jdbayes.likelihoods.scalar_density import fitted_axis, profile
from jdbayes.likelihoods.survey import Source
from jdbayes.numerics import Floats, thinned
from jdbayes.outlook.generator import generator
from jdbayes.process import Known, Process
from jdbayes.results.diffusion_fit import DiffusionFit
from jdbayes.simulation import walk
from jdbayes.theory.long_run import check_process

WALKERS, SUBSTEPS, STARTS = 2048, 6, 16


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Test:
    """A function of one state; or without one, cosines and sines of a dense sequence."""

    function: Callable[..., Any] | None
    terms: int = 1

    def __call__(self, x: Array) -> Array:
        if self.function is not None:
            return jnp.atleast_1d(value_at(self.function, x)).astype(float)
        halton = stats.qmc.Halton(1 + len(x), scramble=False).random(self.terms + 1)[1:]
        directions = stats.norm.ppf(halton[:, 1:]) + 1e-9
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        angles = np.tan(np.pi / 2 * halton[:, :1]) * directions @ x
        return jnp.stack([jnp.cos(angles), jnp.sin(angles)], 1).ravel()[: self.terms]


def _on_nodes(source: Source, theta: Array, test: _Test, nodes: Array, dt: float) -> Array:
    rates = generator(source.dynamics(theta), nodes)
    return jax.scipy.linalg.expm(dt * rates, max_squarings=30) @ jax.vmap(test)(nodes[:, None])


def _by_walkers(source: Source, theta: Array, test: _Test, starts: Array, dt: float) -> Array:
    process, keys = source.dynamics(theta), jax.random.split(jax.random.key(0), WALKERS)

    def mean(start: Array) -> Array:
        return jax.vmap(lambda key: test(walk(process, start, dt, SUBSTEPS, key)[0]))(keys).mean(0)

    return jax.lax.map(mean, starts)


def _applied(source: Source, theta: Floats, test: _Test, states: Floats, dt: float) -> Floats:
    """(draw, state, function)."""
    if states.shape[1] > 1:
        return over_draws(_by_walkers, source, theta, test, states, dt, batch=1)
    seen = profile(source, theta[0], states[:, 0], dt)
    margin = np.nanmax(
        6 * seen.step
        + 3 * seen.jumps
        + np.fmin(np.abs(seen.drift) * dt, np.ptp(states) + 8 * seen.step)
    )
    ends = states.min() - 1e-3 * margin, states.max() + 1e-3 * margin
    axis = fitted_axis(source, theta[0], *ends, dt, np.full(2, margin))
    nodes = axis.nodes(768 if len(theta) == 1 else 256)[0]
    values = over_draws(_on_nodes, source, theta, test, nodes, dt, batch=1)
    return interpolate.CubicSpline(nodes, values, axis=1)(states[:, 0])


@jax.enable_x64(True)
def semigroup(process: Process, f: Callable[..., Any], x: ArrayLike, dt: float) -> Floats:
    """The mean of f(X) a time dt after each x, for a bounded JAX function of one state."""
    check_process("process", process)
    (states, shape), dt = process.as_states("x", x), check_dt(dt)
    return _applied(Known.over(process, dt), np.zeros((1, 0)), _Test(f), states, dt).reshape(shape)[
        ()
    ]


@jax.enable_x64(True)
def weak_distance(
    p0: Process,
    p1: Process | DiffusionFit,
    dt: float,
    f: Callable[..., Any] | None = None,
    *,
    centre: ArrayLike = 0.0,
    spread: float = 1.0,
    terms: int = 8,
    draws: int = 100,
) -> Floats:
    """The mean gap between their semigroups applied to f, over normal starts x.

    Without f, it is the sum of 2^-k times that for the k-th of a dense sequence of cosines and
    sines; those beyond `terms` would add at most 2^(1 - terms). For a fit, there is a value for
    each of some evenly spread `draws`.
    """
    check_process("p0", p0)
    d, dt, test = p0.coordinates(), check_dt(dt), _Test(f, 1 if f else check_count("terms", terms))
    if d == 1:
        weights = stats.norm.pdf(scores := np.linspace(-4.5, 4.5, 181)[:, None])[:, 0]
    else:
        scores, weights = (
            stats.qmc.MultivariateNormalQMC(np.zeros(d), rng=0).random(STARTS),
            np.ones(STARTS),
        )
    states, one = (
        np.asarray(centre, float) + check_positive("spread", spread) * scores,
        np.zeros((1, 0)),
    )
    if isinstance(p1, DiffusionFit):
        others: tuple[Any, Floats] = (
            p1._run.space.unrounded,
            thinned(p1._run.theta, check_count("draws", draws)),
        )
    else:
        check_process("p1", p1)
        others = Known.over(p1, dt), one
    gaps = _applied(*others, test, states, dt) - _applied(Known.over(p0, dt), one, test, states, dt)
    each = np.average(np.abs(gaps), 1, weights)
    total = each[:, 0] if f else each @ 0.5 ** (1 + np.arange(terms))
    return total if isinstance(p1, DiffusionFit) else total[0]


def lipschitz_constant(c1: float, c5: float, dt: float) -> float:
    """The least that Lemma 3 gives: P f is Lipschitz with this constant times the supremum of |f|.

    c1 is the squared Lipschitz constant of the coefficients, and c5 exceeds the rate of the marks
    whose norm is over 1.
    """
    if not (c1 >= 0 and c5 >= 0):
        raise ValueError(f"c1 and c5 must not be negative, and they are {c1} and {c5}.")
    growth, dt = np.sqrt(c1) * (1 + np.sqrt(c5)) + c1 / 2, check_dt(dt)
    # Beyond this beta, no positive C meets the lemma's inequality.
    most = min(1.0, 4 / (growth + np.sqrt(growth**2 + 8 * growth) + 1e-300))

    def constant(share: float) -> float:
        beta = share * most
        return 2 * (1 + beta) * (1 / ((2 / (1 + beta) - beta * growth) * dt) + 1 / beta)

    return float(optimize.minimize_scalar(constant, bounds=(0, 1), options={"xatol": 1e-10}).fun)
