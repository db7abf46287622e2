"""The verdict on a run: rank-normalised split R-hat and bulk ESS (Vehtari et al. 2021)."""

import numpy as np
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy import special

from jdbayes.numerics import Floats


def _rank_normalised(draws: Floats) -> Floats:
    flat = draws.reshape(-1, draws.shape[-1])
    ordered = np.sort(flat, axis=0)
    ranks = [
        np.searchsorted(o, f, "left") + np.searchsorted(o, f, "right") + 1
        for o, f in zip(ordered.T, flat.T, strict=True)
    ]
    return special.ndtri((np.transpose(ranks) / 2 - 3 / 8) / (len(flat) + 1 / 4)).reshape(draws.shape)


def rhat_and_ess(draws: Floats) -> tuple[Floats, Floats]:
    """For each column of draws (chain, draw, column)."""
    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]])
    bulk, tail = _rank_normalised(split), _rank_normalised(np.abs(split - np.median(split, (0, 1))))
    total = 2 * half * len(draws)
    ess = effective_sample_size(bulk)
    ceiling = total * np.log10(total)
    return np.maximum(gelman_rubin(bulk), gelman_rubin(tail)), np.where(ess > 0, np.minimum(ess, ceiling), ceiling)
