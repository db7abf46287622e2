"""Priors on functions with a known bound and Lipschitz constant, in the data's own units."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array

from jdbayes.arguments import check_count, check_positive
from jdbayes.limits import MOST_PARAMETERS, MOST_VALUES, check_size
from jdbayes.priors import daubechies, sites

RESOLUTION = 8
# The projection onto a ball is rounded off this far either side of its surface.
CORNER = 0.25


class Signature(NamedTuple):
    """A function of a state with so many coordinates, and of more arguments that are each at most
    one of `reaches` in magnitude."""

    states: int
    outputs: int
    reaches: tuple[float, ...] = ()

    @property
    def arguments(self) -> int:
        return self.states + len(self.reaches)

    def of(self, some: tuple[int, ...]) -> "Signature":
        """A function of the arguments with these numbers alone."""
        reaches = tuple(self.reaches[i - self.states] for i in some if i >= self.states)
        return Signature(len(some) - len(reaches), self.outputs, reaches)


class Drawn(NamedTuple):
    """The function is inside(project(state), *others), and takes its arguments as one vector."""

    inside: Callable[[Array], Array]
    project: Callable[[Array], Array]


class Constants(NamedTuple):
    """What holds for every draw: its norm, its Lipschitz constant, and the radius beyond which it
    does not vary with the state."""

    bound: float
    lipschitz: float
    radius: float


@dataclass(frozen=True, kw_only=True)
class BoundedPrior:
    """As a drift, such a function gains a tail: minus `pull` times the way out of its region."""

    pull: float = 1.0

    def __post_init__(self) -> None:
        check_positive("pull", self.pull)

    def draw(self, name: str, signature: Signature) -> Drawn:
        raise NotImplementedError

    def constants(self, signature: Signature) -> Constants:
        raise NotImplementedError

    def drift(self, name: str, d: int) -> Callable[[Array], Array]:
        inside, project = self.draw(name, Signature(d, d))
        return lambda x: inside(near := project(x)) - self.pull * (x - near)


def _onto_ball(x: Array, radius: Array) -> Array:
    """A slope that changed abruptly at the surface would make the likelihood step."""
    norm = jnp.sqrt(jnp.maximum(x @ x, (radius - CORNER) ** 2))
    into = jnp.minimum(norm - radius + CORNER, 2 * CORNER)
    return x * (radius - CORNER + into - into**2 / (4 * CORNER)) / norm


@dataclass(frozen=True, kw_only=True)
class UniformWavelets(BoundedPrior):
    """A tensor wavelet series whose coefficients are uniform on (-bound, bound), and at level j
    are scaled by 2^(-j smoothness). Beyond a ball of random radius it is constant along each ray.

    Attributes:
        smoothness: Over 1. By default, 2 more than the number of arguments.
        levels: Of wavelets, beside the scaling functions. By default 3 for a function of one
            argument, and otherwise 0.
        spacing: The distance between neighbouring scaling functions. By default 4 for a function
            of one argument, and otherwise 2.
        radii: The radius is uniform between these.
        order: The function is a sum of such series, one in each set of so many arguments. By
            default that is all of them, or else as many as the limit on parameters allows.
    """

    bound: float = 15.0
    smoothness: float | None = None
    levels: int | None = None
    spacing: float | None = None
    radii: tuple[float, float] = (4.0, 6.0)
    family: str = "db4"
    order: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("bound", self.bound)
        if self.spacing is not None:
            check_positive("spacing", self.spacing)
        if self.order is not None:
            check_count("order", self.order, 1)
        if self.levels is not None:
            check_count("levels", self.levels, 0, 8)
        if self.smoothness is not None and check_positive("smoothness", self.smoothness) <= 1:
            raise ValueError("smoothness must exceed 1, or the series is not Lipschitz.")
        if np.shape(self.radii) != (2,) or not CORNER < self.radii[0] <= self.radii[1] < np.inf:
            raise ValueError(f"radii must be (least, greatest), over {CORNER}, not {self.radii!r}.")
        object.__setattr__(self, "radii", tuple(map(float, self.radii)))
        if self.family not in [f"{kind}{n}" for kind in ("db", "sym") for n in range(3, 11)]:
            raise ValueError("family must be db3 to db10, or sym3 to sym10, which are Lipschitz.")

    def _spacing(self, signature: Signature) -> float:
        return self.spacing or (4.0 if signature.arguments == 1 else 2.0)

    def _decays(self, signature: Signature) -> np.ndarray:
        levels = 3 * (signature.arguments == 1) if self.levels is None else self.levels
        return 2.0 ** (-(self.smoothness or signature.arguments + 2) * np.arange(levels))

    def _shifts(self, signature: Signature, level: int) -> list[range]:
        """For each argument, those whose support meets its range."""
        reaches = signature.states * self.radii[1:] + signature.reaches
        ends = (math.ceil(reach / self._spacing(signature) * 2**level) for reach in reaches)
        return [range(1 - end - daubechies.support(self.family), end) for end in ends]

    def _terms(self, signature: Signature) -> list[tuple["UniformWavelets", tuple[int, ...]]]:
        """Each series, and the numbers of its arguments."""
        p, levels = signature.arguments, len(self._decays(signature))
        own = replace(self, spacing=self._spacing(signature), levels=levels)
        for order in range(min(self.order or p, p), 0, -1):
            terms = list(itertools.combinations(range(p), order))
            count = sum(own._count(signature.of(some)) for some in terms)
            if self.order or count <= MOST_PARAMETERS:
                break
        return [(own, some) for some in terms]

    def _count(self, signature: Signature) -> int:
        def shifts(level: int) -> int:
            return signature.outputs * math.prod(map(len, self._shifts(signature, level)))

        levels = range(len(self._decays(signature)))
        return shifts(0) + (2**signature.arguments - 1) * sum(map(shifts, levels))

    def _finest(self, name: str, signature: Signature) -> Array:
        """The coefficients (*shift, output) of the whole series in the finest scaling functions."""

        def uniform(part: str, level: int, *kinds: int) -> Array:
            shape = *kinds, *map(len, self._shifts(signature, level)), signature.outputs
            check_size("A level's wavelets", math.prod(shape), MOST_VALUES // 100, "Use fewer.")
            return self.bound * (2 * sites.uniform(f"{name}_{part}", shape) - 1)

        total, p = uniform("scaling", 0), signature.arguments
        for level, decay in enumerate(self._decays(signature)):
            parts = total, *(decay * uniform(f"level_{level}", level, 2**p - 1))
            shifts = zip(*(self._shifts(signature, level + k) for k in (0, 1)), strict=True)
            steps, total = (
                [daubechies.refinement(self.family, *pair) for pair in shifts],
                jnp.zeros(()),
            )
            for part, kinds in zip(parts, itertools.product((0, 1), repeat=p), strict=True):
                for axis, kind in enumerate(kinds):
                    part = jnp.moveaxis(jnp.tensordot(steps[axis][kind], part, (1, axis)), 0, axis)
                total += part
        return total

    def _series(self, name: str, signature: Signature) -> Callable[[Array], Array]:
        finest, levels = self._finest(name, signature), len(self._decays(signature))
        width = daubechies.support(self.family)
        # Row i holds, i / 2^RESOLUTION into a cell, the functions that overlap it.
        ticks = np.arange(2**RESOLUTION + 1)[:, None] + 2**RESOLUTION * np.arange(width)[::-1]
        table = daubechies.dyadic_values(self.family, RESOLUTION)[0][ticks]
        table = np.stack([table[:-1], np.diff(table, axis=0)], 1)
        cells = np.array(finest.shape[:-1]) - width + 1

        def inside(point: Array) -> Array:
            place = (point / self._spacing(signature) * 2**levels + cells / 2) * 2**RESOLUTION
            tick = place.astype(jnp.int32).clip(0, cells * 2**RESOLUTION - 1)
            cell, rows = tick >> RESOLUTION, jnp.asarray(table)[tick % 2**RESOLUTION]
            sizes = *len(cells) * [width], signature.outputs
            value = jax.lax.dynamic_slice(finest, [*cell, 0 * cell[0]], sizes)
            for weights in rows[:, 0] + (place - tick)[:, None] * rows[:, 1]:
                value = (jnp.moveaxis(value, 0, -1) * weights).sum(-1)
            return value

        return inside

    def draw(self, name: str, signature: Signature) -> Drawn:
        terms, (radius, most) = {}, self.radii
        for own, some in self._terms(signature):
            whole = len(some) == signature.arguments
            label = name if whole else "_".join([name, *map(str, some)])
            terms[some] = own._series(label, signature.of(some))
        if signature.states and radius < most:
            share = sites.uniform(f"{name}_radius_site", (), lead=1.0)
            radius = numpyro.deterministic(f"{name}_radius", radius + (most - radius) * share)

        def inside(point: Array) -> Array:
            values = [series(jnp.stack([point[i] for i in some])) for some, series in terms.items()]
            return sum(values[1:], values[0])

        return Drawn(inside, lambda x: _onto_ball(x, jnp.asarray(radius)))

    def constants(self, signature: Signature) -> Constants:
        each = [own._bound_and_slope(signature.of(some)) for own, some in self._terms(signature)]
        bound, slope = np.sum(each, 0).tolist()
        return Constants(bound, slope, self.radii[1] + CORNER)

    def _bound_and_slope(self, signature: Signature) -> tuple[float, float]:
        decays, p = self._decays(signature), signature.arguments
        heights, slopes = daubechies.overlaps(self.family, RESOLUTION + len(decays))
        steepest = slopes[0] * heights[0] ** (p - 1)
        bound = heights[0] ** p + (heights.sum() ** p - heights[0] ** p) * decays.sum()
        steeper = slopes.sum() * heights.sum() ** (p - 1) - steepest
        slope = (steepest + steeper * decays @ 2.0 ** np.arange(len(decays))) / self._spacing(
            signature
        )
        scale = self.bound * math.sqrt(signature.outputs)
        return scale * bound, scale * slope * math.sqrt(p)
