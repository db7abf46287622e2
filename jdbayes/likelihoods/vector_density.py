"""Transition densities in several dimensions, for one process or many posterior draws.

They are Monte Carlo estimates. Paths are added until their standard errors meet a tolerance.
"""

import warnings

import numpy as np

from jdbayes.likelihoods.importance import Estimate, RandomPaths
from jdbayes.likelihoods.survey import MOST_SUBSTEPS, Source, Survey, closed_form_terms, survey
from jdbayes.numerics import Floats, Integers

REPLICATES = (32, 128, 512, 2048, 8192)
CHEAP_REPLICATES = 8
PROBES = 5
# Few probes can agree by chance, so this share of a correction is in doubt whatever they say.
DOUBT = 0.3
WORST = 4
WEIGHTS_AT_ONCE = 2**24


def _estimate(
    source: Source, theta: Floats, seen: Survey, substeps: Integers, replicates: int, seed: int
) -> Floats:
    """The fields of an `Estimate`, stacked, in pieces that keep the memory bounded."""
    rng, parts = np.random.default_rng(seed), []
    size = max(WEIGHTS_AT_ONCE // (4 * replicates * max(len(theta), 8)), 1)
    for start in range(0, len(substeps), size):
        points = np.arange(start, min(start + size, len(substeps)))
        paths = RandomPaths(seen.take(points), substeps[points], replicates, rng)
        parts.append(paths.estimate(source, theta))
    return np.concatenate(parts, axis=-1)


def _refined(
    source: Source, theta: Floats, seen: Survey, substeps: Integers, tolerance: float
) -> Estimate:
    values, pending = np.zeros((3, len(theta), len(substeps))), np.arange(len(substeps))
    for replicates in (count for count in REPLICATES if count < tolerance**-2):
        some = seen.take(pending), substeps[pending]
        values[..., pending] = _estimate(source, theta, *some, replicates, seed=replicates)
        error = np.nan_to_num(values[2].mean(0), nan=np.inf)
        # Once the mean error is small, only the worst points are worth more paths.
        wanted = tolerance * (WORST if error.mean() < tolerance / 2 else 1)
        if not len(pending := pending[error[pending] > wanted]):
            break
    return Estimate(*values)


def log_density(
    source: Source, theta: Floats, x: Floats, y: Floats, dt: Floats, tolerance: float
) -> Estimate:
    """Estimates for every draw, at states (point, d).

    Many draws each take a cheap estimate, plus a correction that is measured precisely on a few of
    them. How far that varies between those few counts toward the error.
    """
    seen = survey(source, theta[0], x, y, dt)
    # The bias goes as the square of a sub-step's roughness, but in proportion to sigma's part.
    for_noise = np.minimum(np.ceil(seen.noise_roughness / tolerance), MOST_SUBSTEPS).astype(int)
    substeps = np.maximum(seen.substeps(1.5 * np.sqrt(tolerance)), for_noise)
    probes = np.unique(np.linspace(0, len(theta) - 1, PROBES).astype(int))
    estimate = _refined(source, theta[probes], seen, substeps, tolerance)
    if len(probes) < len(theta):
        precise, cheap = np.stack(estimate[:2]), closed_form_terms(source, theta, x, y, dt)
        gap = (precise - cheap[:, probes])[0]
        doubt = np.hypot(gap.std(0, ddof=1), DOUBT * gap.mean(0))
        if len(poor := np.flatnonzero(doubt > WORST * tolerance)):
            some = seen.take(poor), substeps[poor]
            random = _estimate(source, theta, *some, CHEAP_REPLICATES, seed=0)
            # The probes alone can miss how noisy a few paths are, most of all after a jump.
            scatter = (precise[0][:, poor] - random[0, probes]).std(0, ddof=1)
            noise = np.hypot(scatter, random[2].mean(0))
            better = noise < doubt[poor]
            cheap[..., poor[better]], doubt[poor[better]] = random[:2, :, better], noise[better]
        whole, quiet = cheap + (precise - cheap[:, probes]).mean(1, keepdims=True)
        error = np.hypot(estimate.error.mean(0), doubt)
        estimate = Estimate(whole, np.minimum(quiet, whole), np.broadcast_to(error, whole.shape))
    if not (error := estimate.error[0].mean()) < 2 * tolerance:
        warnings.warn(f"Log densities are accurate only to about {error:.1g}.", stacklevel=4)
    return estimate
