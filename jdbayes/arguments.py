"""Checks of the plain arguments that users pass."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from jdbayes.numerics import Floats


def check_positive(name: str, value: Any, advice: str = "") -> float:
    if np.ndim(value) == 0 and hasattr(value, "item"):
        value = value.item()
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be a positive, finite number, not {value!r}.{advice}")
    return float(value)


def check_ceiling(name: str, value: Any) -> None:
    if value != np.inf:
        check_positive(name, value, " For no ceiling, pass math.inf.")


def check_dt(dt: Any) -> float:
    advice = " Pass the time between observations, in the unit you want rates in."
    return check_positive("dt", dt, advice)


def check_count(name: str, count: Any, least: int = 1, most: float = np.inf) -> int:
    if not isinstance(count, Integral) or int(count) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {count!r}.")
    if int(count) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {count:,}.")
    return int(count)


def check_points(name: str, points: Any) -> Floats:
    values = np.asarray(points, float)
    if not values.size or not np.isfinite(values).all():
        raise ValueError(f"{name} must be one or more finite numbers.")
    return values


def check_pairs(x: Any, y: Any) -> tuple[Floats, ...]:
    starts, ends = check_points("x", x), check_points("y", y)
    try:
        return np.broadcast_arrays(starts, ends)
    except ValueError:
        raise ValueError(
            f"x and y are taken in pairs, but their shapes are {starts.shape} and {ends.shape}."
        ) from None


def check_scalar_scales(scale: Any, domain: Any) -> None:
    if np.ndim(scale) or np.ndim(domain) > 1:
        raise ValueError("For a scalar series, scale must be one number and domain (low, high).")
