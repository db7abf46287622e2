"""Priors on a law of marks in a compact set, and on the function that turns a mark into a jump."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from jdbayes.arguments import check_count, check_positive
from jdbayes.laws.compact import ExponentiatedLaw, JumpSet, TruncatedMixture
from jdbayes.limits import MOST_RUNGS
from jdbayes.priors import sites
from jdbayes.priors.bounded import BoundedPrior, Signature, UniformWavelets
from jdbayes.priors.sticks import draw_log_weights

# The exponential of the exponent is linear between so many knots in each stretch.
KNOTS = 7


def _check_exponent(exponent: object) -> None:
    if not isinstance(exponent, BoundedPrior):
        raise TypeError(f"exponent must be a UniformWavelets or a Net, not {exponent!r}.")


@dataclass(frozen=True, kw_only=True)
class TruncatedStickBreaking:
    """A Dirichlet process mixture of round normal kernels, each cut to the set of marks.

    Centres are uniform on that set's bounding box. Each kernel has its own precision, which is
    log-normal with median `precision`, and whose log has the sd `spread`.
    """

    atoms: int = 6
    concentration: float = 1.0
    precision: float = 4.0
    spread: float = 1.2

    def __post_init__(self) -> None:
        check_count("atoms", self.atoms, 1, 2 * MOST_RUNGS)
        for name in ("concentration", "precision", "spread"):
            check_positive(name, getattr(self, name))

    def __call__(self, name: str, support: JumpSet) -> TruncatedMixture:
        atom, axis = np.arange(self.atoms)[:, None], np.arange(support.dimension)
        # The search starts with kernels in each orthant in turn, and then further out.
        outward = 0.35 + 0.2 * (atom >> support.dimension) % 0.6
        start = special.ndtri(0.5 + outward * (0.5 - (atom >> axis ^ atom * (axis > 0)) % 2))
        centres = 2 * sites.uniform(f"{name}_atoms", start.shape, "kernels", lead=start) - 1
        loc = np.full(self.atoms, math.log(self.precision))
        logs = sites.normal(f"{name}_log_precisions", loc, self.spread, "kernels")
        weight = jnp.exp(draw_log_weights(f"{name}_breaks", self.concentration, self.atoms))
        return TruncatedMixture(weight, support.reach * centres, jnp.exp(-logs / 2), support)


@dataclass(frozen=True)
class ExponentiatedDensity:
    """A density of marks in proportion to exp(g), with the prior `exponent` on g."""

    exponent: BoundedPrior = UniformWavelets(bound=3.0, spacing=1.0, levels=0)

    def __post_init__(self) -> None:
        _check_exponent(self.exponent)

    def signature(self, support: JumpSet) -> Signature:
        return Signature(0, 1, support.dimension * (support.reach,))

    def __call__(self, name: str, support: JumpSet) -> ExponentiatedLaw:
        inside = self.exponent.draw(f"{name}_exponent", self.signature(support)).inside
        return ExponentiatedLaw(lambda mark: inside(mark)[0], support)


@dataclass(frozen=True)
class MonotoneJump:
    """A jump function that maps the set of marks onto itself, coordinate by coordinate.

    Each coordinate keeps to its stretch, below, across or above the hole. There its slope in the
    mark z is in proportion to exp(g(x, z)), with the prior `exponent` on g.
    """

    exponent: BoundedPrior = UniformWavelets(bound=0.5, spacing=4.0, radii=(4.0, 4.0))

    def __post_init__(self) -> None:
        _check_exponent(self.exponent)

    def signature(self, support: JumpSet) -> Signature:
        return Signature(support.dimension, support.dimension, (support.reach,))

    def __call__(self, name: str, support: JumpSet) -> Callable[[Array, Array], Array]:
        inside, project = self.exponent.draw(f"{name}_exponent", self.signature(support))
        ends = np.array([-support.reach, -support.hole, support.hole, support.reach])
        knots, spacing = np.linspace(ends[:-1], ends[1:], KNOTS), np.diff(ends) / (KNOTS - 1)

        def jump(x: Array, mark: Array) -> Array:
            slopes = jnp.exp(jax.vmap(lambda z: inside(jnp.append(project(x), z)))(knots.ravel()))
            slopes = slopes.reshape(KNOTS, 3, -1)
            slopes /= jnp.trapezoid(slopes, axis=0) / (KNOTS - 1)
            into = jnp.clip((mark - knots[:-1, :, None]) / spacing[:, None], 0, 1)
            excess = into * (slopes[:-1] - 1 + into / 2 * jnp.diff(slopes, axis=0))
            return mark + spacing @ excess.sum(0)

        return jump
