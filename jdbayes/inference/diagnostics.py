"""The verdict on a run: rank-normalised split R-hat and bulk ESS (Vehtari et al. 2021)."""

from dataclasses import dataclass

import numpy as np
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy import special

from jdbayes.numerics import Floats
from jdbayes.posterior.plan import NEGLIGIBLE, Shift

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_DIVERGENT_SHARE = 0.01
MAX_PARETO_K = 0.7


class ConvergenceWarning(UserWarning):
    """A fit did not pass its diagnostics."""


def _rank_normalised(draws: Floats) -> Floats:
    flat = draws.reshape(-1, draws.shape[-1])
    ordered = np.sort(flat, axis=0)
    ranks = [
        np.searchsorted(o, f, "left") + np.searchsorted(o, f, "right") + 1
        for o, f in zip(ordered.T, flat.T, strict=True)
    ]
    return special.ndtri((np.transpose(ranks) / 2 - 3 / 8) / (len(flat) + 1 / 4)).reshape(
        draws.shape
    )


@np.errstate(invalid="ignore", divide="ignore")  # a column may take few values, or one
def rhat_and_ess(draws: Floats) -> tuple[Floats, Floats]:
    """For each column of draws (chain, draw, column)."""
    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]])
    bulk, tail = _rank_normalised(split), _rank_normalised(np.abs(split - np.median(split, (0, 1))))
    total = 2 * half * len(draws)
    ess = effective_sample_size(bulk)
    ceiling = total * np.log10(total)
    return np.fmax(gelman_rubin(bulk), gelman_rubin(tail)), np.where(
        ess > 0, np.minimum(ess, ceiling), ceiling
    )


@dataclass(frozen=True)
class Diagnostics:
    """Whether a fit can be trusted, judged on identified quantities and never on mixture labels.

    Attributes:
        max_rhat: The largest R-hat. At most 1.01 is wanted.
        min_ess: The smallest bulk effective sample size. At least 400 is wanted.
        divergences: How many of the `draws`, over all chains, ended in a divergence.
        stuck_intervals: How many imputed intervals hardly moved.
        shift: How far a much finer likelihood would move a posterior mean, in posterior sds.
        interrupted: Whether Ctrl-C stopped the sampling.
        approximation: The method of a rough fit, which is judged by `pareto_k` alone.
        pareto_k: How heavy the tail of its importance weights is. At most 0.7 is wanted.
    """

    max_rhat: float
    min_ess: float
    divergences: int
    draws: int
    stuck_intervals: int = 0
    shift: Shift = Shift(0.0, 0.0)
    interrupted: bool = False
    approximation: str | None = None
    pareto_k: float | None = None

    @classmethod
    def of(cls, quantities: Floats, diverging: np.ndarray) -> "Diagnostics":
        rhat, ess = rhat_and_ess(quantities)
        return cls(float(rhat.max()), float(ess.min()), int(diverging.sum()), diverging.size)

    @property
    def mixed(self) -> bool:
        return self.max_rhat <= MAX_RHAT and self.min_ess >= MIN_ESS

    @property
    def problems(self) -> list[str]:
        if self.pareto_k is not None:
            return [] if self.pareto_k <= MAX_PARETO_K else [f"Pareto k is above {MAX_PARETO_K}"]
        checks = {
            "it was interrupted": self.interrupted,
            f"R-hat is above {MAX_RHAT}": not self.max_rhat <= MAX_RHAT,
            f"ESS is below {MIN_ESS}": not self.min_ess >= MIN_ESS,
            f"over {MAX_DIVERGENT_SHARE:.0%} of draws diverged": self.divergences
            > MAX_DIVERGENT_SHARE * self.draws,
            f"{self.stuck_intervals} imputed intervals are stuck": self.stuck_intervals > 0,
            "the likelihood is too coarse": self.shift.at_least > 2 * NEGLIGIBLE,
        }
        return [problem for problem, found in checks.items() if found]

    @property
    def converged(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        if self.approximation:
            verdict = "reliable" if self.converged else "NOT reliable, so take it as a sketch"
            return f"approximate ({self.approximation}) and {verdict}: Pareto k {self.pareto_k:.2f}"
        verdict = "converged" if self.converged else f"NOT converged ({'; '.join(self.problems)})"
        return (
            f"{verdict}: largest R-hat {self.max_rhat:.3f}, smallest ESS {self.min_ess:.0f}, "
            f"{self.divergences} divergences in {self.draws} draws"
        )


def check_alive(z: Floats, log_density: Floats) -> None:
    """Compiled code raises nothing on invalid numbers: it yields a chain that never moves."""
    for chain, (draws, values) in enumerate(zip(z, log_density, strict=True)):
        finite = np.isfinite(draws).all() and np.isfinite(values).all()
        if not finite or not np.ptp(draws, axis=0).any():
            raise FloatingPointError(
                f"Chain {chain} {'never moved' if finite else 'is not finite'}, so there is no "
                "result. Check that any function or prior that you gave is finite and smooth "
                "over the range of the data, and that the data are not nearly constant."
            )
