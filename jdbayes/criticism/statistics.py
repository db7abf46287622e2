"""Statistics of a series, beside those of series that were simulated like it."""

import numpy as np
import pandas as pd

from jdbayes.criticism.problems import autocorrelations
from jdbayes.numerics import Floats
from jdbayes.observations import Transitions


def _statistics(data: Transitions, x: Floats, y: Floats) -> dict[str, float]:
    change = (y - x) * np.sqrt(data.typical_step / data.step)
    size = np.abs(change)
    return {
        "mean": y.mean(),
        "sd": y.std(),
        "correlation with the last value": np.corrcoef(x, y)[0, 1],
        "median size of a change": float(np.median(size)),
        "1% quantile of changes": float(np.quantile(change, 0.01)),
        "99% quantile of changes": float(np.quantile(change, 0.99)),
        "correlation of neighbouring changes": autocorrelations(change, data.path, 1)[0],
        "correlation of their sizes": autocorrelations(size, data.path, 1)[0],
    }


def compare(data: Transitions, simulated: Floats) -> pd.DataFrame:
    """From the ends (draw, transition, coordinate) of whole simulated paths."""
    (x, y), tables = data.vectors, {}
    starts = np.where(data.follows[:, None], np.roll(simulated, 1, axis=1), x)
    for i, name in enumerate(data.state_names):
        observed = pd.Series(_statistics(data, x[:, i], y[:, i]))
        pairs = zip(starts[..., i], simulated[..., i], strict=True)
        draws = pd.DataFrame([_statistics(data, *pair) for pair in pairs])
        quantiles = {f"{q:.0%}": draws.quantile(q) for q in (0.05, 0.5, 0.95)}
        above = {"share above": (draws > observed).mean()}
        tables[name] = pd.DataFrame({"observed": observed} | quantiles | above)
    return pd.concat(tables) if len(tables) > 1 else tables[name]
