"""The jump measure: a total rate times a stick-breaking mixture of normals, away from zero."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbayes.arguments import check_ceiling, check_count, check_positive
from jdbayes.dynamics import Scaled
from jdbayes.laws import NormalMixture
from jdbayes.limits import MOST_RUNGS
from jdbayes.priors.frame import Frame
from jdbayes.priors.kernels import LogMasses, Shapes, at_least
from jdbayes.priors.vector_frame import VectorFrame
from jdbayes.priors.vector_jumps import hollow_mixture

# No kernel is narrower than this share of the edge: diffusion would hide the difference.
NARROWEST = 0.17
# A kernel's sd over its size: typically, and at most, which keeps its tail off the origin.
TYPICAL_WIDTH, WIDEST = 0.2, 0.45
FIRST_RUNG = 1.2


@dataclass(frozen=True)
class StickBreakingMixture:
    """A truncated Dirichlet process mixture of normal kernels, with a soft hole at the origin.

    Weights, atoms and widths are all inferred. Each atom's prior is centred on its own rung of a
    geometric ladder, from the hole's edge to the largest move, on either side of zero: the ladder
    covers every size and spares the sampler the modes that swapping atoms would make. Sticks break
    from the inner rungs outward. `rungs`, the number a side, follows the data unless given. In
    several dimensions the kernels are those of `vector_jumps`.

    A learned rate levels off at `most_per_step` jumps per observation. The hole is set by the
    typical move, so jumps more frequent than that would be the typical move: they are diffusion.
    """

    concentration: float = 2.0
    rungs: int | None = None
    most_per_step: float = 1.0

    def __post_init__(self) -> None:
        check_positive("concentration", self.concentration)
        check_ceiling("most_per_step", self.most_per_step)
        if self.rungs is not None:
            check_count("rungs", self.rungs, 1, MOST_RUNGS)

    def __call__(
        self, name: str, frame: Frame | VectorFrame, scale: Callable[[Array], Array]
    ) -> tuple[Array, Any]:
        """The log of the jumps expected per observation, and their law as a function of the state,
        with sizes in proportion to `scale`."""
        rungs = self.rungs or frame.rungs
        if isinstance(frame, VectorFrame):
            log_count, law = hollow_mixture(name, frame, self.concentration, rungs)
            return log_count, Scaled(law, scale)
        span = jnp.log(jnp.maximum(0.7 * frame.reach / (FIRST_RUNG * frame.edge), 2.5))
        spacing = span / max(rungs - 1, 1)
        ladder = math.log(FIRST_RUNG) + spacing * np.arange(rungs)[:, None] * np.ones(2)
        # Kernels at the edge blend with the diffusion, so the data hardly see their mass.
        visible = 1 / (1 + jnp.exp(6 * (math.log(1.6) - ladder)))
        mass = jnp.exp(LogMasses(self.concentration, visible).draw(f"{name}_masses"))
        loc = jnp.stack([ladder, jnp.full_like(ladder, math.log(TYPICAL_WIDTH))])
        sd = jnp.array([0.4 * spacing, 0.5])[:, None, None]
        shapes = Shapes(loc, sd, mass * visible / (mass * visible).sum(0))
        atom, width = jnp.exp(shapes.draw(f"{name}_shapes")).reshape(2, -1)
        share = 1 / at_least(WIDEST**-2, width**-2)

        def sizes(x: Array) -> NormalMixture:
            edge = frame.edge_at(x)
            square = at_least(edge**2, (atom * (scale(x) * frame.edge)) ** 2)
            variance, size = at_least((NARROWEST * edge) ** 2, share * square), jnp.sqrt(square)
            mean = np.tile([1.0, -1.0], rungs) * size
            return NormalMixture(mass.ravel() / mass.sum(), mean[:, None], variance[:, None, None])

        return jnp.log(mass.sum()), sizes
