"""Markov processes in discrete time with known densities, and a kernel estimate to beat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats


def lagged(path, order):
    """States (n, order), newest first, and the values after them."""
    windows = np.lib.stride_tricks.sliding_window_view(np.asarray(path, float), order + 1)
    return windows[:, -2::-1], windows[:, -1]


class Case(NamedTuple):
    """`law` gives weights, and for each a SciPy family with its arguments."""

    law: Callable
    order: int = 1

    def simulate(self, n, seed):
        rng, path = np.random.default_rng(seed), [1.0, 2.0]
        for chance in rng.random(n + 100):
            weights, *parts = self.law(*path[: -self.order - 1 : -1])
            family, *arguments = parts[np.searchsorted(np.cumsum(weights), chance)]
            path.append(family.rvs(*arguments, random_state=rng))
        return np.array(path[-n - 1 :])

    def logpdf(self, path):
        x, y = lagged(path, self.order)
        weights, *parts = self.law(*x.T)
        return np.log(
            sum(w * f.pdf(y, *given) for w, (f, *given) in zip(weights, parts, strict=True))
        )


CASES = {
    "linear": Case(lambda x: ([1], (stats.norm, 0.7 * x, 1))),
    "sine": Case(lambda x: ([1], (stats.norm, 2 * np.sin(1.5 * x), 0.6))),
    "switching": Case(
        lambda x: (special.expit([-x, x]), (stats.norm, 2, 0.6), (stats.norm, -1, 0.5))
    ),
    "heavy": Case(lambda x: ([1], (stats.t, 4, 0.6 * x, np.sqrt(0.5 + 2 * x**2 / (10 + x**2))))),
    # Mena and Walker's process, with exponential kernels whose rates are Gamma(3, 1).
    "waiting": Case(lambda x: ([1], (stats.lomax, 4, 0, 1 + x))),
    # Heiner and Kottas's test of the choice of lags.
    "ricker": Case(lambda _, x: ([1], (stats.lognorm, 0.09, 0, x * np.exp(2.6 - x))), 2),
}


def kernel_estimate(path, order):
    """A kernel conditional density, with a bandwidth for the value and for each lag, chosen by
    leave-one-out likelihood. It returns a function from a path to its log scores."""
    paths = [own for own in (path if isinstance(path, list) else [path]) if len(own) > order]
    known = np.vstack([np.column_stack(lagged(own, order)) for own in paths])

    def scores(log_widths, points, hidden=0.0):
        logs = stats.norm.logpdf(points[:, None], known, np.exp(log_widths))
        near = special.log_softmax(logs[..., :-1].sum(-1) + hidden, axis=1)
        return special.logsumexp(near + logs[..., -1], axis=1)

    own, start = np.diag(np.full(len(known), -np.inf)), np.log(0.3 * known.std(0))
    best = optimize.minimize(
        lambda widths: -scores(widths, known, own).mean(), start, method="L-BFGS-B"
    ).x
    return lambda new: scores(best, np.column_stack(lagged(new, order)))
