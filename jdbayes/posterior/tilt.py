"""Measuring a grid's error against a much finer one, and cancelling most of it."""

from dataclasses import replace

import numpy as np

from jdbayes.numerics import Floats, on_all_cores
from jdbayes.posterior.target import Target, Tilt


def errors(target: Target, reference: Target, theta: Floats) -> tuple[Floats, Floats]:
    """The reference's log likelihood minus the target's at each draw, and its gradient."""

    def one(draw: Floats) -> Floats:
        return np.hstack(reference.likelihood_slope(draw)) - np.hstack(target.likelihood_slope(draw))

    both = np.array([one(theta[0]), *on_all_cores(one, theta[1:])])
    return both[:, 0], both[:, 1:]


def tilted(target: Target, theta: Floats, slopes: Floats, spread: Floats) -> Target:
    """Add the tilt whose gradients best match the error's `slopes` at the draws `theta`.

    Gradients are compared along the rows of `spread`, which should be typical posterior offsets.
    """
    old = target.tilt
    nudged = [
        replace(target, tilt=Tilt(old.slope, old.moment_slope + unit))
        for unit in np.eye(len(old.moment_slope))
    ]

    def moment_gradients(draw: Floats) -> Floats:
        rows = [each.likelihood_slope(draw)[1] for each in nudged]
        return np.reshape(rows, (len(nudged), len(draw))) - target.likelihood_slope(draw)[1]

    jacobians = np.array(on_all_cores(moment_gradients, theta))
    varying = np.concatenate(list((jacobians - jacobians.mean(0)) @ spread.T), axis=1)
    wanted = ((slopes - slopes.mean(0)) @ spread.T).ravel()
    normal = varying @ varying.T
    ridge = np.diag(1e-3 * np.diag(normal) + 1e-30)
    by_moment = np.linalg.solve(normal + ridge, varying @ wanted)
    by_theta = slopes.mean(0) - by_moment @ jacobians.mean(0)
    return replace(target, tilt=Tilt(old.slope + by_theta, old.moment_slope + by_moment))
