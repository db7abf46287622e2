"""The transition density of a scalar fit, in the data's units."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from jdbayes.numerics import Floats
from jdbayes.plots.style import CURVE, DATA, bands, labelled
from jdbayes.results.fit import Fit
from jdbayes.results.queries import as_given

MOST_POINTS = 2000


def _main_lag(fit: Fit) -> int:
    """The one that matters most, counted from 0."""
    posterior = fit.idata.posterior
    for name in {"lag_effect", "lag_matters", "theta"} & set(posterior):
        return int(np.argmax(np.abs(posterior[name].mean(("chain", "draw")).to_numpy())))
    return 0


def _density(fit: Fit, x: Floats, y: Floats, draws: int) -> Floats:
    """(chain, draw, x, y), with the main lag at x and any others at their median."""
    data = fit.transitions
    states = np.tile(np.quantile(data.states, 0.5, 0, method="nearest"), (len(x) * len(y), 1))
    states[:, _main_lag(fit)] = np.repeat(x, len(y))
    pairs = (data.transform.inverse(v[..., None])[..., 0] for v in (states, np.tile(y, len(x))))
    starts, ends = (as_given(values, data) for values in pairs)
    logs = fit.thin(draws).transition_logpdf(starts, ends).to_numpy()
    return np.exp(logs).reshape(*logs.shape[:2], len(x), len(y))


def _grid(fit: Fit, count: int) -> tuple[Floats, Floats]:
    """On the modelled scale, and on the user's."""
    if (data := fit.transitions).dimension > 1:
        raise ValueError("This figure is for a scalar series.")
    grid = np.linspace(data.y.min(), data.y.max(), count)
    grid = np.arange(1.0 * len(data.labels)) if data.labels else grid
    return grid, data.transform.inverse(grid[:, None])[:, 0]


def _lag_name(fit: Fit) -> str:
    back = _main_lag(fit) + 1
    return f"{fit.transitions.names[0]}, {back} step{'s' * (back > 1)} before"


def transition_density(fit: Fit, ax: Axes | None = None) -> Axes:
    """Its posterior mean, under the observed pairs. Of several lags, that which matters most."""
    data, (grid, shown) = fit.transitions, _grid(fit, 100)
    ax = labelled(ax, "Transition density", _lag_name(fit), data.names[0])
    density = _density(fit, grid, grid, 40).mean((0, 1)).T
    mesh = ax.pcolormesh(shown, shown, density, cmap="Blues", norm=PowerNorm(0.6, 0))
    ax.figure.colorbar(mesh, ax=ax)
    if data.labels:
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks(shown, map(str, data.labels), parse_math=False)
        return ax
    pairs = np.stack([data.states[:, _main_lag(fit)], data.y])[:, :: -(-len(data) // MOST_POINTS)]
    before, after = data.transform.inverse(pairs[..., None])[..., 0]
    ax.scatter(before, after, 4, "0.15", alpha=0.5, lw=0)
    return ax


def next_value(fit: Fit, ax: Axes | None = None, quantile: float = 0.5) -> Axes:
    """The density of the next value, with its bands, after a state at this quantile."""
    data, (grid, shown) = fit.transitions, _grid(fit, 200)
    state = np.quantile(data.x, [quantile], method="nearest")
    after = f"Given {_lag_name(fit)}: {data.transform.inverse(state[:, None]).item():.3g}"
    ax = labelled(ax, after, data.names[0], "density")
    bands(ax, shown, _density(fit, state, grid, 400)[:, :, 0])
    ax.legend(frameon=False)
    return ax


def lag_effects(fit: Fit, ax: Axes | None = None) -> Axes:
    """How much each lag matters, with 90% intervals."""
    titles = {"lag_effect": "Hellinger distance", "lag_matters": "probability", "theta": "theta"}
    found = [name for name in titles if name in fit.idata.posterior]
    if not found or "lag" not in (draws := fit.idata.posterior[found[0]]).dims:
        raise ValueError("This figure is for a Markov model with several lags.")
    ax, over = labelled(ax, "Effect of each lag", "lag", titles[found[0]]), ("chain", "draw")
    ax.bar(draws["lag"], draws.mean(over), color=CURVE, alpha=0.5, tick_label=draws["lag"].values)
    ax.vlines(draws["lag"], *draws.quantile([0.05, 0.95], over), color=DATA)
    return ax
