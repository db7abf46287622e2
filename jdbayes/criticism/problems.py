"""Tests of one coordinate's residuals. Each says what it found and what to try, or nothing.

A finding must be both unlikely by chance and large enough to matter, so that a long series is not
faulted for a trifle.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, stats

from jdbayes.numerics import Floats
from jdbayes.observations import Transitions

# The chance that any one test raises a false alarm. There are about ten.
LEVEL = 0.004
LAGS = 10
SMALLEST_CORRELATION = 0.04
NEIGHBOURS = 16
FEWEST_CYCLES = 4
HARMONICS = ((4, 1), (4, 3), (4, 5), (3, 1), (3, 2), (3, 4), (2, 1), (2, 3), (2, 5))
# What a model in discrete time can mend by looking further back.
MORE_LAGS = ("observation_noise", "volatility_clustering", "memory")


def autocorrelations(values: Floats, path: np.ndarray, lags: int) -> Floats:
    """At lags 1, 2, ..., over pairs within one path."""
    centred = (values - values.mean()) / values.std()
    products = (centred[k:] * centred[:-k] * (path[k:] == path[:-k]) for k in range(1, lags + 1))
    return np.array([product.sum() for product in products]) / len(values)


@dataclass(frozen=True)
class Evidence:
    """The residuals `z` of one coordinate of `data`."""

    data: Transitions
    coordinate: int
    z: Floats

    @property
    def level(self) -> float:
        return LEVEL / self.data.dimension

    @property
    def chance(self) -> float:
        """The largest correlation that chance would give."""
        return stats.norm.isf(self.level) / np.sqrt(len(self.z))

    @cached_property
    def correlations(self) -> Floats:
        return autocorrelations(self.z, self.data.path, LAGS)

    @cached_property
    def rounding(self) -> float:
        """The correlation that shared rounding errors give to neighbouring residuals."""
        x, y = self.data.vectors
        tick, change = (
            self.data.recorded("tick", x)[:, self.coordinate],
            (y - x)[:, self.coordinate],
        )
        shares = [
            np.mean(tick[at] ** 2) / 12 / (np.pi / 2 * np.abs(change[at]).mean() ** 2 + 1e-300)
            for at in self.by_state
        ]
        return float(np.minimum(shares, 0.5).mean())

    @cached_property
    def by_state(self) -> list[np.ndarray]:
        order = np.argsort(self.data.vectors[0][:, self.coordinate], kind="stable")
        return np.array_split(order, np.clip(len(order) // 50, 2, 8))


def _observation_noise(seen: Evidence) -> str | None:
    if -(first := seen.correlations[0]) < max(seen.chance, SMALLEST_CORRELATION) + seen.rounding:
        return None
    return (
        f"Each surprise is partly undone at the next step (correlation {first:.2f}), as noise in "
        "the measurements would do. It makes sigma and the pull look too strong. Try averaging "
        "neighbouring rows, or keeping every k-th."
    )


def _volatility_clustering(seen: Evidence) -> str | None:
    mean = autocorrelations(np.abs(seen.z), seen.data.path, LAGS).mean()
    if mean < max(seen.chance / np.sqrt(LAGS), SMALLEST_CORRELATION / 2) + seen.rounding**2:
        return None
    return (
        f"Large surprises come in runs (their sizes correlate by {mean:.2f} over {LAGS} steps), "
        "and the state does not explain it. Turbulent spells are read as jumps. Try fitting calm "
        "and turbulent spells apart, or adding a measure of volatility as a second column."
    )


def _memory(seen: Evidence) -> str | None:
    found = np.append(max(seen.correlations[0], 0), seen.correlations[1:])
    by_chance = stats.chi2.sf(len(seen.z) * found @ found, LAGS) > seen.level
    lag = int(np.argmax(np.abs(found)))
    if (by_chance and found[0] < seen.chance) or (
        abs(found[lag]) < SMALLEST_CORRELATION + seen.rounding / 2
    ):
        return None
    return (
        f"A surprise says something about the one {lag + 1} step{'s' * (lag > 0)} later "
        f"(correlation {found[lag]:.2f}), so the present state does not sum up the past. Try "
        "keeping every k-th row, or adding what drives the series as another column."
    )


def _seasonality(seen: Evidence) -> str | None:
    data = seen.data
    ticks = np.round(np.cumsum(data.step) / data.typical_step).astype(int)
    series = np.bincount(ticks, seen.z - seen.z.mean())
    power = np.abs(np.fft.rfft(series)) ** 2
    around = np.r_[np.ones(NEIGHBOURS), np.zeros(3), np.ones(NEIGHBOURS)] / (2 * NEIGHBOURS)
    ratio = power / ndimage.convolve1d(power, around, mode="mirror")
    peaks = stats.f.sf(ratio, 2, 4 * NEIGHBOURS) < seen.level / len(power)
    peaks &= 2 * power / len(seen.z) ** 2 > SMALLEST_CORRELATION**2
    peaks[:FEWEST_CYCLES] = peaks[-1] = False
    if not peaks.any():
        return None
    strongest, nearly = np.argmax(peaks * power), np.flatnonzero(ndimage.binary_dilation(peaks))
    # The strongest may be the k-th harmonic of the cycle. Then some other harmonic shows too.
    shown = (k for k, other in HARMONICS if round(strongest * other / k) in nearly)
    steps = len(series) * next(shown, 1) / strongest
    return (
        f"The surprises repeat about every {steps:.3g} steps ({steps * data.typical_step:.3g} "
        f"{data.clock.unit}). Try subtracting that cycle, or averaging over it."
    )


def _changes_with_time(values: Floats, states: Floats, level: float) -> float | None:
    """The share of the series after which values are best said to shift or trend, given states."""
    time, cuts = np.linspace(0, 1, len(values)), np.linspace(0.1, 0.9, 17)
    ranks = stats.rankdata(states, axis=0) / len(states)
    basis = np.linalg.qr(np.column_stack([time**0, stats.zscore(states), ranks, ranks**2]))[0]
    shapes = stats.zscore(np.column_stack([time[:, None] > cuts, time]))
    shapes, values = (part - basis @ (basis.T @ part) for part in (shapes, values))
    correlation = values @ shapes / np.linalg.norm(values) / np.linalg.norm(shapes, axis=0)
    best = np.argmax(np.abs(correlation))
    rest = values - shapes[:, best] * (values @ shapes[:, best]) / (shapes[:, best] ** 2).sum()
    runs = np.convolve(rest, np.ones(length := int(np.sqrt(len(rest)))), "valid")
    inflation = max(runs.var() / length / rest.var(), 1)
    # Where the state itself follows time, as a random walk's does, chance can do more.
    limit = stats.norm.isf(level / 20) + 2 * (1 - shapes[:, best].var())
    if abs(correlation[best]) < max(limit * np.sqrt(inflation / len(rest)), SMALLEST_CORRELATION):
        return None
    return float(np.append(cuts, 0.5)[best])


def _nonstationary(seen: Evidence) -> str | None:
    for what, values in (("drift", seen.z), ("noise", np.abs(seen.z))):
        if share := _changes_with_time(values, seen.data.vectors[0], seen.level):
            when = str(seen.data.end_times[int(share * len(values))]).removesuffix(" 00:00:00")
            return (
                f"At the same states, the {what} differs before and after about {when}. Try "
                "fitting the two stretches apart, or removing the trend."
            )
    return None


def _calibration(seen: Evidence) -> str | None:
    test = stats.kstest(seen.z, "norm")
    advice = "Try a transform such as 'log', or a model that leaves more to be learned."
    if test.pvalue < seen.level and test.statistic > SMALLEST_CORRELATION / 2:
        inside = np.mean(np.abs(seen.z) < stats.norm.isf(0.25))
        return (
            f"Predictions have the wrong shape: their quantiles are off by up to "
            f"{100 * test.statistic:.0f} points, and 50% intervals hold {inside:.0%}. {advice}"
        )
    scores = np.column_stack(
        [seen.z, (np.abs(seen.z) - stats.halfnorm.mean()) / stats.halfnorm.std()]
    )
    misfit = sum(len(at) * (scores[at].mean(0) ** 2).sum() for at in seen.by_state)
    if misfit > max(stats.chi2.isf(seen.level, 2 * len(seen.by_state)), 0.01 * len(seen.z)):
        return f"Predictions are off centre, or of the wrong width, at some states. {advice}"
    return None


TESTS: dict[str, Callable[[Evidence], str | None]] = {
    "observation_noise": _observation_noise,
    "volatility_clustering": _volatility_clustering,
    "memory": _memory,
    "seasonality": _seasonality,
    "nonstationary": _nonstationary,
    "calibration": _calibration,
}


def _no_sde(data: Transitions) -> str:
    kept = stats.spearmanr(*(states[:, 0] for states in data.vectors))[0]
    return (
        f"This series is no SDE at this spacing: each value correlates by {kept:.2f} with the "
        "last, where a process in continuous time would keep some of its state. Drift and sigma "
        "mean nothing here. Use a discrete-time Markov model, such as "
        "jd.models.dependent_mixture(). If the values are changes or returns, fit their sum."
    )


def find_problems(data: Transitions, z: Floats) -> dict[str, str]:
    """What is wrong, by name, given residuals (n, d)."""
    if data.forgetful:
        return {"calibration": _no_sde(data)}
    found = {}
    evidence = [Evidence(data, i, column) for i, column in enumerate(z.T)]
    for name, test in TESTS.items():
        texts = dict(zip(data.names, map(test, evidence), strict=True))
        if failed := [column for column, text in texts.items() if text]:
            others = f" Likewise for {', '.join(failed[1:])}." if failed[1:] else ""
            where = f"For {failed[0]}: " if data.dimension > 1 else ""
            text = str(texts[failed[0]])
            if data.discrete and name in MORE_LAGS:
                text = f"{text.split('. ')[0]}. Try a higher order=, in dependent_mixture."
            found[name] = f"{where}{text}{others}"
    return found
