"""Transitions as a model in discrete time takes them: one step long, with their earlier values."""

import warnings
from dataclasses import replace

import numpy as np

from jdbayes.observations.transitions import Gaps, Transitions

# The share of steps that may span gaps without a warning.
MOST_LONGER = 0.2


def with_lags(data: Transitions, order: int, fewest: int = 1) -> Transitions:
    """Those that end a run of `order` single steps. A repeat is a value like any other."""
    if data.dimension > 1:
        raise ValueError(
            f"A Markov model is for a scalar series, and data has {data.dimension} coordinates. "
            "Pass one column."
        )
    steps = data.gaps / data.dt
    if np.abs(steps - np.round(steps)).max() > 1e-6:
        raise ValueError(
            "A Markov model counts in steps, and these times are uneven. Pass dt=1 to take each "
            "row as one step, or use a model in continuous time."
        )
    single, follows, row = np.round(steps) == 1, data.follows, np.arange(len(data))
    # The row at which each one's run of single steps began.
    began = np.maximum.accumulate(np.where(single, row * ~follows, row + 1))
    if len(kept := row[row - began + 1 >= order]) < fewest:
        raise ValueError(
            f"data is too short: {len(kept)} values follow {order} others without a gap, and at "
            f"least {fewest} are needed. Pass a longer series, or a lower order."
        )
    if (longer := 1 - single.mean()) > MOST_LONGER:
        warnings.warn(
            f"{longer:.0%} of the steps are longer than {data.dt:g}, and are left out. If each row "
            "is one step whatever its label, pass dt=1.",
            stacklevel=2,
        )
    known = np.append(data.y[-1], data.x[began[-1] :][::-1][:order])[:order]
    last = np.pad(known, (0, order - len(known)), constant_values=np.nan)
    return replace(
        data.take(kept),
        earlier=data.x[kept[:, None] - np.arange(1, order)],
        resumes=np.diff(kept, prepend=kept[0]) > 1,
        left_out=Gaps(len(data) - len(kept), last, data.end_times[-1:]),
        step=np.full(len(kept), data.dt),
        stale=np.zeros(len(kept), bool),
        recordings=tuple(own._replace(stale=0 * own.stale) for own in data.recordings),
    )
