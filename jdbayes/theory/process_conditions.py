"""Proposition 1, under which one jump diffusion exists and is ergodic."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jdbayes.dynamics import Dynamics, is_function
from jdbayes.laws import OtherLaw
from jdbayes.numerics import Floats, Leaf
from jdbayes.theory.verdicts import UNKNOWN, Conditions, Verdict, certified, refuted

NAMES = {
    0: "Unit diffusion, marks of a fixed law, and no jump at mark zero",
    3: "Drift and jumps are Lipschitz in the state",
    4: "Jumps are Lipschitz in the mark",
    5: "The drift points inward, at a linear rate",
    6: "Large marks have a second moment",
}
# A slope that grows so many times, far out or close up, is taken to have no bound.
UNBOUNDED = 20.0


def _directions(d: int) -> Floats:
    random = np.random.default_rng(0).standard_normal((16 * (d > 1), d))
    return np.vstack(
        [np.eye(d), -np.eye(d), random / np.linalg.norm(random, axis=1, keepdims=True)]
    )


def _steepest(function: Callable[[Leaf], Leaf], points: Floats) -> tuple[float, Floats]:
    """Along rays (ray, point, d): the largest slope of a chord, and its two ends."""
    values = np.asarray(jax.vmap(function)(points.reshape(-1, points.shape[-1])))
    rise = np.linalg.norm(np.diff(values.reshape(*points.shape[:2], -1), axis=1), axis=-1)
    slopes = np.nan_to_num(rise / np.linalg.norm(np.diff(points, axis=1), axis=-1), nan=0.0)
    ray, place = np.unravel_index(slopes.argmax(), slopes.shape)
    return float(slopes.max()), points[ray, place : place + 2]


def search_for_steepness(function: Callable[[Leaf], Leaf], d: int) -> Verdict:
    rays = _directions(d)[:, None] * np.linspace(-0.013, 1, 200)[:, None]
    (near, ends), (far, far_ends) = (_steepest(function, reach * rays) for reach in (10, 1e5))
    if far > UNBOUNDED * max(near, _steepest(function, 100 * rays)[0]):
        return refuted(f"its slope grows with the distance, to {far:.3g}", far_ends.tolist())
    for _ in range(4):
        close, ends = _steepest(function, np.linspace(ends[0], ends[1], 33)[None])
    if close > UNBOUNDED**2 * max(near, 1e-6):
        return refuted(f"it steps, with a slope of {close:.3g} or more", ends.tolist())
    return UNKNOWN


def _affine(function: Callable[[Leaf], Leaf], d: int) -> Floats | None:
    """Its matrix, if it is built from linear operations alone."""
    try:
        transposed = jax.linear_transpose(function, origin := np.zeros(d))
        matrix = np.array([transposed(row)[0] for row in np.eye(d)])
    except (AssertionError, NotImplementedError, TypeError, ValueError):
        return None
    return matrix if np.allclose(matrix, jax.jacfwd(function)(origin + 0.7)) else None


def drift_verdicts(drift: Callable[[Leaf], Leaf], d: int) -> tuple[Verdict, Verdict]:
    """Whether it is Lipschitz, and whether it points inward."""
    if (matrix := _affine(drift, d)) is not None:
        lipschitz = certified("it is affine", np.linalg.norm(matrix, 2) ** 2)
        pulls, axes = np.linalg.eigh(-(matrix + matrix.T) / 2)
        if pulls[0] > 0:
            return lipschitz, certified("it is affine, and pulls in every direction", pulls[0] / 2)
        return lipschitz, refuted(
            "it is affine, with no pull along a direction", axes[:, 0].tolist()
        )
    states = np.multiply.outer([1e3, 1e6], _directions(d))
    pulls = -(states * jax.vmap(jax.vmap(drift))(states)).sum(-1) / (states**2).sum(-1)
    inward = UNKNOWN
    if (weak := np.asarray(pulls[1] <= np.clip(pulls[0] / UNBOUNDED, 0, 1e-3))).any():
        inward = refuted(
            "far out, the pull per unit distance vanishes", states[1, weak.argmax()].tolist()
        )
    return search_for_steepness(drift, d), inward


def _form(process: Dynamics, states: Leaf) -> Verdict:
    for x in states:
        if not np.allclose(sigma := process.sigma_at(x) @ process.sigma_at(x).T, np.eye(len(x))):
            return refuted(f"its variance is {sigma.tolist()}; see Lamperti", x.tolist())
        if not np.isclose(process.rate_at(x), process.rate_at(states[0])):
            return refuted("the rate of jumps varies with the state", x.tolist())
        if process.jump_at(x, 0 * x).any():
            return refuted("mark zero gives a jump", x.tolist())
    if process.jumps_vary or is_function(process.sigma):
        return UNKNOWN
    return certified("its noise and its jumps do not depend on the state")


def _second_moment(process: Dynamics, origin: Leaf) -> Verdict:
    if not process.has_jumps:
        return certified("it has no large jumps", 0)
    law = process.marks_at(origin)
    try:
        squares = (
            law.law.variance + law.law.mean**2 if isinstance(law, OtherLaw) else law.mean_square()
        )
    except NotImplementedError:
        return UNKNOWN
    if not np.isfinite(total := float(process.rate_at(origin) * jnp.sum(squares))):
        return refuted("their law has no variance", type(law.law).__name__)
    return UNKNOWN if is_function(process.sizes) else certified("by their law's moments", total)


def check_process_conditions(process: Dynamics, d: int) -> Conditions:
    states: Leaf = np.vstack(
        [np.zeros(d), 0.7 * _directions(d)[: 2 * d], 3.1 * _directions(d)[: 2 * d]]
    )
    # Compensation adds only a constant, where the jumps do not depend on the state.
    lipschitz, inward = drift_verdicts(process.drift_at, d)
    in_mark = certified("each jump is its mark", 1)
    if process.jump or is_function(process.sizes):
        in_state = search_for_steepness(lambda x: process.sizes_at(x).cloud().points[::7], d)
        lipschitz = lipschitz if lipschitz.status == "refuted" else in_state
        inward = inward if inward.status == "refuted" else UNKNOWN
    if process.jump:
        in_mark = search_for_steepness(lambda z: jax.vmap(process.jump_at, (0, None))(states, z), d)
    verdicts = (
        _form(process, states),
        lipschitz,
        in_mark,
        inward,
        _second_moment(process, states[0]),
    )
    return Conditions(NAMES, dict(zip(NAMES, verdicts, strict=True)))
