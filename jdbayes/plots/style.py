"""What the figures share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

CURVE, JUMP, DATA = "tab:blue", "tab:red", "0.45"


def labelled(ax: Axes | None, title: str, x: str, y: str = "") -> Axes:
    """The axes, or new ones. Users' text is never read as mathematics."""
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.set_title(title, parse_math=False)
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    return ax


def bands(ax: Axes, at: Any, draws: Any) -> None:
    """Of draws (chain, draw, point)."""
    low, lower, median, upper, high = np.nanquantile(draws, [0.05, 0.25, 0.5, 0.75, 0.95], (0, 1))
    ax.fill_between(at, low, high, color=CURVE, alpha=0.18, linewidth=0, label="90%")
    ax.fill_between(at, lower, upper, color=CURVE, alpha=0.3, linewidth=0, label="50%")
    ax.plot(at, median, color=CURVE, label="median")
    ax.margins(x=0)
