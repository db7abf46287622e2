"""Classical one-step predictors, fitted by maximum likelihood or cross-validation.

Each takes training `Steps` and returns a function from other `Steps` to their log scores. Where
values are rounded, a score is the probability of the tick's interval over its width.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats


class Steps(NamedTuple):
    """In units of the series' sd and of its usual step."""

    x: np.ndarray
    y: np.ndarray
    dt: np.ndarray
    tick: np.ndarray


def _per_tick(steps, centre, scale, cdf=special.ndtr):
    """The mean density over each tick, for a symmetric law. Leading axes broadcast."""
    half = np.maximum(steps.tick / 2 / scale, 1e-4)
    z = -np.abs(steps.y - centre) / scale
    return (cdf(z + half) - cdf(z - half)) / (2 * half * scale)


def _fitted(density, train, *starts):
    def scores(parameters, steps):
        with np.errstate(all="ignore"):
            return np.log(np.fmax(density(steps, *parameters), 1e-300))

    def descend(start):
        return optimize.minimize(lambda p: -scores(p, train).mean(), start, method="L-BFGS-B")

    best = min(map(descend, starts), key=lambda found: found.fun).x
    return lambda steps: scores(best, steps)


def _moments(train):
    """The logs of a rough pull and of sigma."""
    variance = np.mean((train.y - train.x) ** 2 / train.dt)
    return np.log(variance / 2), np.log(variance) / 2


def _pulled(steps, log_pull, level):
    """The mean, and the variance for a unit sigma."""
    pull = np.exp(log_pull)
    decay = np.expm1(-pull * steps.dt)
    return steps.x + decay * (steps.x - level), -decay * (2 + decay) / (2 * pull)


def ornstein_uhlenbeck(train):
    def density(steps, log_pull, log_sigma, level):
        mean, variance = _pulled(steps, log_pull, level)
        return _per_tick(steps, mean, np.exp(log_sigma) * np.sqrt(variance))

    return _fitted(density, train, [*_moments(train), train.x.mean()])


def ckls(train):
    """With sigma held at its starting value over a step. A series with negative values is moved."""
    origin = 0.0 if train.x.min() > 0 else train.x.min() - 0.05
    middle, least = np.median(train.x) - origin, (train.x.min() - origin) / 2

    def density(steps, log_pull, log_sigma, level, power):
        mean, variance = _pulled(steps, log_pull, level)
        sigma = np.exp(log_sigma) * (np.maximum(steps.x - origin, least) / middle) ** power
        return _per_tick(steps, mean, sigma * np.sqrt(variance))

    return _fitted(density, train, *([*_moments(train), train.x.mean(), p] for p in (0, 1)))


def merton(train):
    count, log_sd = np.arange(16)[:, None], _moments(train)[1]

    def density(steps, trend, log_sigma, log_rate, mean, log_size):
        centre = steps.x + np.exp(log_sd) * (trend * steps.dt + count * mean)
        sd = np.sqrt(np.exp(2 * log_sigma) * steps.dt + count * np.exp(2 * log_size))
        lengths, which = np.unique(steps.dt, return_inverse=True)
        chance = stats.poisson.pmf(count, np.exp(log_rate) * lengths)[:, which]
        return (chance * _per_tick(steps, centre, sd)).sum(0)

    return _fitted(density, train, [0, log_sd - 1, -2, 0, log_sd + 0.7])


def student_autoregression(train):
    """The log scale is piecewise linear in the level, and a power of the step's length."""
    knots, log_sd = np.quantile(train.x, [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1]), _moments(train)[1]

    def density(steps, slope, shift, log_freedom, power, *log_scales):
        change = np.exp(log_sd) * (shift + slope * (steps.x - knots[3]))
        scale = np.exp(np.interp(steps.x, knots, log_scales)) * steps.dt**power
        freedom = np.exp(min(log_freedom, 5))
        return _per_tick(steps, steps.x + change, scale, lambda z: special.stdtr(freedom, z))

    return _fitted(density, train, [0, 0, 1.3, 0.3, *np.full(len(knots), log_sd - 0.7)])


def kernel_density(train):
    """Of the change given the rank of the level. Bandwidths and a wide component's share are
    chosen on the odd blocks of the training set, predicted from the even ones."""
    levels, wide = np.sort(train.x), np.std(train.y - train.x)

    def densities(known, steps, across, along):
        ranks = [np.searchsorted(levels, each.x) / len(levels) for each in (known, steps)]
        changes, values = known.y - known.x, []
        for at in np.array_split(np.arange(len(steps.x)), len(steps.x) // 256 + 1):
            part = Steps(*(field[at, None] for field in steps))
            weight = special.softmax(-0.5 * ((ranks[1][at, None] - ranks[0]) / across) ** 2, axis=1)
            scale = along * (weight @ np.abs(changes) + 1e-9)[:, None]
            values.append((weight * _per_tick(part, part.x + changes, scale)).sum(1))
        return np.concatenate(values)

    def scores(values, steps, share):
        tails = _per_tick(steps, steps.x, wide, lambda z: special.stdtr(2, z))
        return np.log((1 - share) * values + share * tails)

    odd = np.arange(len(levels)) // 50 % 2 == 1
    known, held = (Steps(*(field[rows] for field in train)) for rows in (~odd, odd))
    held = Steps(*(field[:: len(held.x) // 1000 + 1] for field in held))
    tried = [
        (scores(values, held, share).mean(), across, along, share)
        for across in (0.02, 0.05, 0.12, 0.3)
        for along in (0.07, 0.14, 0.28, 0.5)
        for values in [densities(known, held, across, along)]
        for share in (0.003, 0.02, 0.08)
    ]
    _, across, along, share = max(tried)
    return lambda steps: scores(densities(train, steps, across, 0.87 * along), steps, share)


PEERS = {
    "OU": ornstein_uhlenbeck,
    "CKLS": ckls,
    "Merton": merton,
    "Student AR": student_autoregression,
    "Kernel": kernel_density,
}
