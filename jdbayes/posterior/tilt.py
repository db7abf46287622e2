"""Measuring a grid's error against a much finer one, and cancelling most of it."""

from dataclasses import replace

import numpy as np

from jdbayes.numerics import TINY, Floats, on_all_cores
from jdbayes.posterior.target import Target, Tilt

# How wrong a working grid may be about the density of jumps of some size.
RELATIVE_ERROR = 0.01


def errors(target: Target, reference: Target, theta: Floats) -> tuple[Floats, Floats]:
    """The reference's log likelihood minus the target's at each draw, and its gradient."""

    def one(draw: Floats) -> Floats:
        return np.hstack(reference.likelihood_slope(draw)) - np.hstack(
            target.likelihood_slope(draw)
        )

    both = np.array([one(theta[0]), *on_all_cores(one, theta[1:])])
    return both[:, 0], both[:, 1:]


def _clear_mean(slopes: Floats, spread: Floats) -> Floats:
    """Their mean, shrunk along each row of `spread` by the share of it that may be noise."""
    along = slopes @ spread.T
    mean, noise = along.mean(0), along.var(0, ddof=1) / len(along)
    return np.linalg.lstsq(spread, mean * np.maximum(1 - noise / (mean**2 + TINY), 0))[0]


def tilted(
    target: Target, reference: Target, theta: Floats, spread: Floats, count: int, typical: bool
) -> Target:
    """The target with the tilt whose gradients best match those of its error at the draws `theta`.

    Gradients are compared along the rows of `spread`, a root of the posterior covariance. `count`
    is the number of transitions. If the draws are `typical` of the posterior, the mean of the
    gradients that are left is cancelled too, for that is what shifts posterior means.
    """
    zero, whitening = Tilt.zero(target.space), target.space.whitening
    plain = replace(target, tilt=zero)
    values, slopes = errors(plain, reference, theta)
    # The kernels' sites act through the Levy density alone. A slope in a log mass would also push
    # a kernel that the data do not want ever further down, where the true error is flat.
    linear = np.eye(len(zero.slope))[~whitening.mask("kernels") & ~whitening.mask("hyper")]

    def features(draw: Floats) -> Floats:
        """A row for each feature: its value, then its gradient."""
        return np.vstack([np.column_stack([linear @ draw, linear]), plain.jump_features(draw)])

    by_draw = np.array([features(draw) for draw in theta])
    design, wanted = np.hstack(list(by_draw[..., 1:] @ spread.T)), (slopes @ spread.T).ravel()
    normal = design @ design.T
    # Without a prior, a bump where the draws have almost no jumps would get a huge weight.
    doubt = (wanted @ wanted) / (RELATIVE_ERROR * count) ** 2 / len(spread)
    normal += np.diag(
        1e-6 * np.diag(normal)
        + np.r_[np.zeros(len(linear)), np.full_like(zero.jump_slope, doubt)]
        + 1e-100
    )
    weights = np.linalg.solve(normal, design @ wanted)
    left = typical * _clear_mean(slopes - weights @ by_draw[..., 1:], spread)
    fitted = by_draw[..., 0] @ weights + theta @ left
    if not np.std(values - fitted) < np.std(values):
        return plain
    by_theta, by_jumps = np.split(weights, [len(linear)])
    tilt = Tilt(by_theta @ linear + left, by_jumps, float(fitted.mean()), 10 * float(fitted.std()))
    return replace(target, tilt=tilt)
