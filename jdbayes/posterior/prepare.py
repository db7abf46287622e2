"""From a prior and transitions to a `Plan`, with as many wavelet levels as the data inform."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jdbayes.limits import MOST_PARAMETERS, check_size
from jdbayes.observations import Transitions
from jdbayes.posterior.coordinates import Prior
from jdbayes.posterior.first_points import FirstPoints
from jdbayes.posterior.grid_plan import GridPlan
from jdbayes.posterior.mode import Laplace, approximate
from jdbayes.posterior.net_plan import NetPlan
from jdbayes.posterior.plan import Plan
from jdbayes.posterior.rounding import measure_rounding
from jdbayes.posterior.target import Space, Target
from jdbayes.posterior.vector_plan import VectorPlan
from jdbayes.priors import AnyFrame
from jdbayes.priors.frame import Frame, finest_level

MOST_LEVELS = 7
# A dense preconditioner is refitted in time that grows as the cube of this.
MOST_DEEPENED_SIZE = 800


def _most_levels(frame: AnyFrame, transitions: Transitions) -> int:
    if isinstance(frame, Frame):
        return min(MOST_LEVELS, finest_level(frame, transitions))
    # A path averages over detail finer than its step, but the mode's one-step likelihood sees it.
    steps = np.linalg.norm(frame.pilot, axis=1)
    return min(MOST_LEVELS, int(frame.levels_above(steps, frame.centre).max()))


def _needs_more_levels(laplace: Laplace, start: Space) -> bool:
    """Would the data outweigh a sixth of the prior in the wavelet level after the last?"""
    whitening, theta = laplace.target.space.whitening, laplace.target.theta(laplace.mode)
    prior_sds = start.prior_sds(theta - start.whitening.flat_loc)
    for name, block in whitening.blocks.items():
        kept = block.variance(prior_sds[name]) / prior_sds[name] ** 2
        for sd, share in zip(*np.atleast_2d(prior_sds[name], kept), strict=True):
            finest = int(np.argmin(np.append(np.isclose(sd[::-1], sd[-1], 1e-9, 0), False)))
            if finest < 4 * np.size(start.frame.centre):
                continue
            if (1 / share[-finest:].mean() - 1) * (sd[-1] / sd[-finest - 1]) ** 2 / 2 > 1 / 6:
                return True
    return False


def prepare(
    model: Prior,
    frame: AnyFrame,
    transitions: Transitions,
    deepen: bool,
    begun: Callable[[Target], object] = id,
) -> Plan:
    """Find the mode and choose the resolution. With `deepen`, add wavelet levels if needed.

    `begun` is told of the first target, to compile ahead.
    """
    space = replace(Space.non_centred(model, frame), rounding=measure_rounding(transitions, frame))
    if model.stationary_start:
        if not isinstance(frame, Frame):
            raise ValueError("stationary_start is for a scalar series. Leave it out.")
        space = replace(space, first_points=FirstPoints.of(transitions, frame, model.positive))
    free = space.whitening.free
    check_size("The model's parameters", int(free.sum()), MOST_PARAMETERS, "Ask for less detail.")
    kind: Any = (
        NetPlan if not free.all() else GridPlan if transitions.dimension == 1 else VectorPlan
    )
    laplace = approximate(kind.first_target(space, transitions, begun))
    room = frame.levels < _most_levels(frame, transitions) and space.size < MOST_DEEPENED_SIZE
    if deepen and room and _needs_more_levels(laplace, space):
        return prepare(model, replace(frame, levels=frame.levels + 1), transitions, deepen)
    return kind.around(transitions, laplace)
