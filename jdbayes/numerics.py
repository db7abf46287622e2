"""Array types, and the few sizes that arrays are rounded to."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
# An array in a pytree: NumPy's on the host, and JAX's inside compiled code.
type Leaf = Any

TINY = 1e-300


def thinned(draws: Floats, count: int) -> Floats:
    """At most `count` rows, evenly spread over draws (chain, draw, column)."""
    flat = draws.reshape(math.prod(draws.shape[:-1]), draws.shape[-1])
    return flat[np.linspace(0, len(flat) - 1, min(count, len(flat))).astype(int)]


def round_up(count: float, least: int) -> int:
    """The first of least, 1.5 least, 2 least, 3 least, 4 least, ... that holds `count`.

    Array sizes come from this ladder so that similar data reuse compiled code.
    """
    while 1.5 * least < count:
        least *= 2
    return least if count <= least else least * 3 // 2


def round_up_finely(count: float, least: int = 16) -> int:
    """As `round_up` with eight sizes to a doubling, for arrays whose length sets the run time.

    The sizes are at `least` this far apart.
    """
    unit = max(2 ** max(int(count).bit_length() - 4, 0), least)
    return unit * max(math.ceil(count / unit), 1)


def pad_to(values: NDArray[Any], length: int, fill: float | None = None) -> NDArray[Any]:
    """Lengthen the first axis with `fill`, or by repeating the last row."""
    widths = [(0, length - len(values))] + [(0, 0)] * (values.ndim - 1)
    if fill is None:
        return np.pad(values, widths, mode="edge")
    return np.pad(values, widths, constant_values=fill)
