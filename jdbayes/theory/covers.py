"""The sum of root prior masses over a cover, and what it bounds."""

from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import roots_sh_legendre

from jdbayes.arguments import check_count, check_positive

FARTHEST, TAIL_POINTS = 1e12, 20_000


class RootMass(NamedTuple):
    """The whole sum is between `partial` and `partial + tail`. An infinite tail means no bound."""

    partial: float
    tail: float


def _tail(prior: Any, start: float, width: float) -> float:
    """The integral outward of sqrt(density / width), from above, for a density that falls."""
    points = start * np.geomspace(1, FARTHEST, TAIL_POINTS)
    roots = np.exp(np.asarray(_log_density(prior, points)) / 2)
    if (np.diff(roots) > 0).any():
        raise ValueError("The prior's density still rises beyond the last cell. Take more cells.")
    total = roots[:-1] @ np.abs(np.diff(points))
    if roots[-1] > 0:  # what is left goes on as a power law
        power = np.log(roots[-2] / roots[-1]) / np.log(points[-1] / points[-2])
        total += roots[-1] * abs(points[-1]) / (power - 1) if power > 1 + 1e-6 else np.inf
    return float(total / np.sqrt(width))


def _log_density(prior: Any, points: np.ndarray) -> np.ndarray:
    inside = np.asarray(prior.support(points))
    safe = np.where(inside, points, prior.support.feasible_like(points))
    return np.where(inside, prior.log_prob(safe), -np.inf)


@jax.enable_x64(True)
def root_prior_mass(prior: Any, width: float, cells: int = 10_000) -> RootMass:
    """The sum of the square roots of a scalar NumPyro prior's mass in [j width, (j + 1) width),
    over so many `cells` a side, with a bound on the rest. Independent parameters multiply."""
    width, cells = check_positive("width", width), check_count("cells", cells, 2)
    nodes, weights = roots_sh_legendre(24)
    points = width * (np.arange(-cells, cells)[:, None] + nodes)
    masses = np.exp(_log_density(prior, points)) @ weights * width
    # Differences of the CDF hold where the density is rough, but lose the small masses.
    edges, support = width * np.arange(-cells, cells + 1.0), prior.support
    low, high = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    exact = np.diff(prior.cdf(edges.clip(np.nextafter(low, high), np.nextafter(high, low))))
    tail = sum(_tail(prior, side * width * (cells - 1), width) for side in (-1, 1))
    return RootMass(float(np.sqrt(np.where(exact > 1e-4, exact, masses)).sum()), tail)


def ar1_cell_width(radius: float) -> float:
    """How far apart the slopes of two AR(1) kernels with unit noise are when d equals `radius`."""
    if check_positive("radius", radius) >= 1:
        raise ValueError(f"radius must be under 1, not {radius}.")
    return float(2 * np.sqrt((1 - radius**2) ** -2 - 1))


def numerator_bound(root_mass: float, distance: float, radius: float, n: int) -> float:
    """A bound on the mean of the sum of sqrt(L_n) over H_s-balls of this `radius`, which cover the
    densities further than `distance` from the truth in d and have this `root_mass`."""
    if (gap := distance - np.sqrt(2) * check_positive("radius", radius)) <= 0 or distance > 1:
        raise ValueError("distance must be over sqrt(2) times the radius, and at most 1.")
    return float(root_mass * (1 - gap**2) ** (check_count("n", n, 0) // 2))
