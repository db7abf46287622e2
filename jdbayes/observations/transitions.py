"""Checked observations, in the form that every other layer takes them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from jdbayes.numerics import Floats
from jdbayes.observations.clock import Clock
from jdbayes.observations.recording import Recording
from jdbayes.observations.transforms import Transform

# A step over so many times longer than this quantile says little, and costs much to bridge.
LONGEST_GAPS = {0.9: 32.0, 0.998: 1.5}


class Gaps(NamedTuple):
    """What a model in discrete time leaves out: how many transitions; and, since they may be the
    last, the series' final state, with NaN for the lags that it lacks, and its time."""

    skipped: int
    last_state: Floats
    last_time: pd.Index


@dataclass(frozen=True)
class Transitions:
    """Pairs x -> y of neighbouring observations, on the scale of `transform`.

    They have shape (n,) for a scalar series and (n, d) otherwise. A `stale` y only repeats x, and
    the `step` after it runs from the last fresh value. `labelled` says whether the user chose the
    coordinates' `names`, and `lacking` counts for each the rows that were left out for want of it.
    A model in discrete time also sees the values `earlier` than each x, newest first, and those of
    a chain are positions among its `labels`. One that `resumes` comes after some were `left_out`.
    """

    x: Floats
    y: Floats
    step: Floats
    stale: np.ndarray
    end_times: pd.Index
    path: np.ndarray
    clock: Clock
    transform: Transform
    recordings: tuple[Recording, ...]
    names: tuple[str, ...]
    labelled: bool
    lacking: tuple[int, ...]
    earlier: Floats | None = None
    resumes: np.ndarray | None = None
    left_out: Gaps | None = None
    labels: tuple[str | int | float, ...] = ()

    @property
    def discrete(self) -> bool:
        """Whether time is."""
        return self.earlier is not None

    @property
    def states(self) -> Floats:
        """All that each y depends on: the coordinates of x, or x and the values before it."""
        return self.vectors[0] if self.earlier is None else np.column_stack([self.x, self.earlier])

    @property
    def last_state(self) -> Floats:
        return self.left_out.last_state if self.left_out else self.vectors[1][-1]

    @property
    def state_names(self) -> tuple[str, ...]:
        """The coordinates' names on the scale on which they are modelled."""
        pairs = zip(self.transform.kinds, self.names, strict=True)
        return tuple(f"{kind} {name}" if kind else name for kind, name in pairs)

    @property
    def name(self) -> str:
        return ", ".join(self.state_names)

    @property
    def dimension(self) -> int:
        return len(self.names)

    @property
    def vectors(self) -> tuple[Floats, Floats]:
        """x and y as (n, d), in one dimension too."""
        return self.x.reshape(len(self), -1), self.y.reshape(len(self), -1)

    @property
    def dt(self) -> float:
        return self.clock.dt

    @cached_property
    def typical_step(self) -> float:
        return float(np.quantile(self.step, 0.5, method="lower"))

    @property
    def changes(self) -> Floats:
        """y - x, scaled as diffusion would be to the typical step."""
        return ((self.y - self.x).T * np.sqrt(self.typical_step / self.step)).T

    @property
    def follows(self) -> np.ndarray:
        """Whether each transition starts where the one before it ended."""
        x, y = self.vectors
        meets = np.append(False, (x[1:] == y[:-1]).all(1) & (np.diff(self.path) == 0))
        return meets if self.resumes is None else meets & ~self.resumes

    @cached_property
    def forgetful(self) -> bool:
        """Whether the series keeps no trace of its state after one step. Then no SDE is the best:
        a stiffer one always does as well."""
        some = self.take(slice(None, None, -(-len(self) // 100_000)))
        kept = [
            stats.spearmanr(x, y)[0] for x, y in zip(*map(np.transpose, some.vectors), strict=True)
        ]
        return not self.discrete and bool(max(kept) < 2 / np.sqrt(len(some)))

    @property
    def gaps(self) -> Floats:
        """The time since the observation before, whether that was stale or not."""
        after_stale = self.follows & np.roll(self.stale, 1)
        return np.where(after_stale, np.diff(self.step, prepend=0), self.step)

    def recorded(self, name: str, states: Floats) -> Floats:
        """A field of the coordinates' `Recording`s, at states (n, d)."""
        return np.column_stack(list(map(lambda r, x: r.at(name, x), self.recordings, states.T)))

    @cached_property
    def informative(self) -> "Transitions":
        """Those that the likelihood holds: neither stale nor across a rare, long gap."""
        usual = np.quantile(self.step[~self.stale], list(LONGEST_GAPS), method="higher")
        keep = ~self.stale & (self.step <= min(usual * list(LONGEST_GAPS.values())))
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def __len__(self) -> int:
        return len(self.x)

    def crossings(self) -> Floats:
        """By coordinate, about how many times its changes carry the series across its range."""
        x, y = self.vectors
        return ((y - x) ** 2).sum(0) / (2 * np.vstack([x, y]).var(0))

    def position_of(self, coordinate: object) -> int:
        """Of a coordinate that is given by name or by position."""
        for positions in (self.names, range(self.dimension)):
            if coordinate in positions:
                return list(positions).index(coordinate)
        raise ValueError(f"coordinate must be one of {list(self.names)}, not {coordinate!r}.")

    def column(self, i: int) -> "Transitions":
        """One coordinate, as a scalar series."""
        x, y, own = self.x[:, i], self.y[:, i], slice(i, i + 1)
        recordings, transform = self.recordings[own], self.transform.of_coordinate(i)
        return replace(
            self, x=x, y=y, recordings=recordings, names=self.names[own], transform=transform
        )

    def take(self, index: np.ndarray | slice) -> "Transitions":
        per_row = (
            "x",
            "y",
            "step",
            "stale",
            "end_times",
            "path",
            *["earlier", "resumes"] * self.discrete,
        )
        return replace(self, **{name: getattr(self, name)[index] for name in per_row})
