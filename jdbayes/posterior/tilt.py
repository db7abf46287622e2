"""Measuring a grid's error against a much finer one, and cancelling most of it."""

from dataclasses import replace

import numpy as np

from jdbayes.batching import on_all_cores
from jdbayes.numerics import TINY, Floats
from jdbayes.posterior.target import Target, Tilt

# How wrong a working grid may be about the density of jumps of some size.
RELATIVE_ERROR = 0.01
# The mean of the gradients is what shifts posterior means, so it counts this many times more.
MEAN_WEIGHT = 5.0
# In typical distances from the median gradient.
STRAYED = 3.0


def errors(target: Target, reference: Target, theta: Floats) -> tuple[Floats, Floats]:
    """The reference's log likelihood minus the target's at each draw, and its gradient."""

    def one(draw: Floats) -> Floats:
        return np.hstack(reference.likelihood_slope(draw)) - np.hstack(
            target.likelihood_slope(draw)
        )

    both = np.array([one(theta[0]), *on_all_cores(one, theta[1:])])
    return both[:, 0], both[:, 1:]


def tilted(target: Target, reference: Target, theta: Floats, spread: Floats, count: int) -> Target:
    """The target with the tilt whose gradients best match those of its error at the draws `theta`.

    Gradients are compared along the rows of `spread`, a root of the posterior covariance. `count`
    is the number of transitions.
    """
    zero, whitening = Tilt.zero(target.space), target.space.whitening
    plain = replace(target, tilt=zero)
    values, slopes = errors(plain, reference, theta)
    # The kernels' sites act through expected counts alone. A slope in a log mass would push a
    # kernel that the data do not want ever further down, where the true error is flat.
    linear = np.eye(len(zero.slope))[~whitening.mask("kernels") & ~whitening.mask("hyper")]

    def features(draw: Floats) -> Floats:
        """A row for each feature: its value, then its gradient."""
        return np.vstack([np.column_stack([linear @ draw, linear]), plain.jump_features(draw)])

    by_draw, along = np.array([features(draw) for draw in theta]), slopes @ spread.T
    # A draw that has strayed to where the grid fails must not set the tilt for all the rest.
    size = np.linalg.norm(along - np.median(along, 0), axis=1) + TINY
    trust = np.minimum(STRAYED * np.median(size) / size, 1) ** 2

    def weighted(rows: Floats) -> Floats:
        rows = (trust * rows.T).T
        return np.hstack([*rows, np.sqrt(MEAN_WEIGHT / len(rows)) * rows.sum(0)])

    design, wanted = weighted(by_draw[..., 1:] @ spread.T), weighted(along)
    normal = design @ design.T
    # Without a prior, a feature where the draws have almost no jumps would get a huge weight.
    doubt = ((trust * along.T) ** 2).sum() / (RELATIVE_ERROR * count) ** 2 / len(spread)
    prior = np.r_[np.zeros(len(linear)), np.full_like(zero.jump_slope, doubt)]
    normal += np.diag(1e-6 * np.diag(normal) + prior + 1e-100)
    weights = np.linalg.solve(normal, design @ wanted)
    fitted = by_draw[..., 0] @ weights
    if not np.cov(values - fitted, aweights=trust) < np.cov(values, aweights=trust):
        return plain
    by_theta, by_jumps = np.split(weights, [len(linear)])
    tilt = Tilt(by_theta @ linear, by_jumps, float(fitted.mean()), 10 * float(fitted.std()))
    return replace(target, tilt=tilt)
