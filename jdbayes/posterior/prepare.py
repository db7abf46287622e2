"""From a prior and transitions to a `Plan`, with as many wavelet levels as the data inform."""

from dataclasses import replace

import numpy as np

from jdbayes.observations import Transitions
from jdbayes.posterior.coordinates import Prior
from jdbayes.posterior.grids import Grids
from jdbayes.posterior.mode import Laplace, approximate
from jdbayes.posterior.plan import Plan, corrected
from jdbayes.posterior.target import Space, Target, Tilt
from jdbayes.priors.frame import Frame

MOST_LEVELS = 7


def _needs_more_levels(laplace: Laplace, start: Target) -> bool:
    """Would the data outweigh a sixth of the prior in the wavelet level after the last?"""
    whitening, theta = laplace.target.space.whitening, laplace.target.theta(laplace.mode)
    z = np.where(whitening.mask("hyper"), theta - start.space.whitening.flat_loc, 1.0)
    prior_sds = whitening.by_site(start.theta(z))
    for name, curvature in whitening.curvature.items():
        sd, finest = prior_sds[name], len(curvature) // 2 - 1
        if finest < 3:
            continue
        covariance = np.linalg.inv(np.eye(len(sd)) + sd[:, None] * curvature * sd)
        kept = np.diag(covariance)[-finest:].mean()
        if (1 / kept - 1) * (sd[-1] / sd[-finest - 2]) ** 2 / 2 > 1 / 6:
            return True
    return False


def first_target(model: Prior, frame: Frame, transitions: Transitions) -> Target:
    """The non-centred posterior on the cheapest grid that might do."""
    space = Space.non_centred(model, frame)
    grids = Grids(transitions, space)
    closed_form = grids.has_closed_form(space.whitening.flat_loc)
    return Target(space, grids.first(closed_form), Tilt.zero(space))


def prepare(start: Target, transitions: Transitions, deepen: bool) -> Plan:
    """Find the mode and correct the grid. With `deepen`, add wavelet levels if they are needed."""
    model, frame = start.space.model, start.space.frame
    if not np.isfinite(start.evaluate(np.zeros(len(start.tilt.slope)))[0]):
        # A matrix underflows at a move that no jump explains. A table works in logs.
        start = replace(start, likelihood=Grids(transitions, start.space).table())
    laplace = approximate(start)
    if deepen and frame.levels < MOST_LEVELS and _needs_more_levels(laplace, start):
        deeper = first_target(model, replace(frame, levels=frame.levels + 1), transitions)
        return prepare(deeper, transitions, deepen)
    return corrected(transitions, laplace)
