"""The scale on which a series is modelled, and the way back to the user's units."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jdbayes.numerics import Floats


class _Map(NamedTuple):
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    needs: str


_MAPS = {
    "": _Map(np.asarray, np.asarray, np.ones_like, "finite"),
    "log": _Map(np.log, np.exp, np.reciprocal, "positive"),
    "logit": _Map(special.logit, special.expit, lambda x: 1 / (x * (1 - x)), "between 0 and 1"),
    "asinh": _Map(np.arcsinh, np.sinh, lambda x: 1 / np.hypot(1, x), "finite"),
}


class Transform(NamedTuple):
    """A map for each coordinate, by name, with "" for none. Arrays end in the coordinates."""

    kinds: tuple[str, ...]

    @classmethod
    def of(cls, given: Any, names: tuple[str, ...]) -> "Transform":
        if isinstance(given, Mapping):
            by_name = {str(name): kind for name, kind in given.items()}
            if unknown := by_name.keys() - set(names):
                raise ValueError(f"transform names {sorted(unknown)}, but data has {list(names)}.")
            given = [by_name.get(name) for name in names]
        kinds = list(given) if isinstance(given, list | tuple) else len(names) * [given]
        if len(kinds) != len(names) or not all(kind in [None, *_MAPS] for kind in kinds):
            raise ValueError(
                "transform must be 'log', 'logit', 'asinh' or None, or one of those for each "
                f"column, not {given!r}."
            )
        return cls(tuple(kind or "" for kind in kinds))

    def of_coordinate(self, i: int) -> "Transform":
        return Transform(self.kinds[i : i + 1])

    def _each(self, part: str, values: Floats) -> Floats:
        if not any(self.kinds) and part != "slope":
            return values
        with np.errstate(all="ignore"):
            mapped = [getattr(_MAPS[k], part)(values[..., i]) for i, k in enumerate(self.kinds)]
        return np.stack(mapped, axis=-1)

    def forward(self, values: Floats, where: str, labels: Any = None) -> Floats:
        """For rows (n, d), in which NaN stays NaN. `labels` name the rows in an error."""
        if values.shape[-1] > len(self.kinds):  # the lags of one coordinate
            return self.forward(values.reshape(-1, 1), where).reshape(values.shape)
        mapped = self._each("forward", values)
        if len(outside := np.argwhere(np.isfinite(values) & ~np.isfinite(mapped))):
            (row, column), kind = outside[0], self.kinds[outside[0, 1]]
            raise ValueError(
                f"transform={kind!r} needs values that are {_MAPS[kind].needs}, but {where} holds "
                f"{values[row, column]:g}{'' if labels is None else f' at {labels[row]}'}. "
                "'asinh' takes any value."
            )
        return mapped

    def inverse(self, states: Floats) -> Floats:
        return self._each("inverse", states)

    def slope(self, states: Floats) -> Floats:
        """Of the map, at the values that give these states."""
        return self._each("slope", self.inverse(states))

    def log_jacobian(self, states: Floats) -> Floats:
        """What turns a log density of states into one in the user's units."""
        return np.log(self.slope(states)).sum(-1)
