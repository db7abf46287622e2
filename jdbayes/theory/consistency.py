"""The theorems at work: posterior mass away from the truth, against the length of the series."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from jax import Array
from tqdm.auto import tqdm

from jdbayes import api
from jdbayes.arguments import check_count, check_positive
from jdbayes.dynamics import Dynamics
from jdbayes.markov import Kernel
from jdbayes.models import Model
from jdbayes.numerics import Floats
from jdbayes.observations import Transitions
from jdbayes.process import Process
from jdbayes.results.diffusion_fit import DiffusionFit
from jdbayes.results.fit import Fit
from jdbayes.theory.distances import distances
from jdbayes.theory.semigroups import weak_distance

BURN_IN, NODES, STATES = 200, 160, 25


class _OneStep(Dynamics):
    def is_exact(self, state: Array, span: Array | float) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class _Euler(Model):
    has_hole: ClassVar[bool] = False

    inner: Model

    def check_data(self, data: Transitions) -> None:
        if data.dimension > 1:
            raise ValueError("one_euler_step is for a scalar series.")

    def measure(self, data: Transitions) -> Any:
        return self.inner.measure(data)

    def prior(self, frame: Any) -> Dynamics:
        process = self.inner.prior(frame)
        own: Any = {field.name: getattr(process, field.name) for field in fields(Dynamics)}
        return _OneStep(**own | {"left_point": True})


def one_euler_step(model: Model) -> Model:
    """The same prior, under a likelihood that takes each interval as one Euler step.

    That is wrong however long the series, so it serves as a control.
    """
    return _Euler(inner=model)


def _two_step_distances(truth: Any, fit: Fit, path: Floats, dt: float, draws: int) -> Floats:
    if path.ndim > 1 or len(fit.transitions.last_state) > 1:
        raise ValueError("The distance d is defined for a scalar series with one lag.")
    few, margin = fit.thin(draws), 2 * path.std()
    grid = np.linspace(path.min() - margin, path.max() + margin, NODES)
    states = np.quantile(path, np.linspace(0.02, 0.98, STATES))
    step = {"dt": dt} if isinstance(truth, Process) else {}
    found = distances(
        lambda x, y: truth.transition_logpdf(x, y, **step), few.transition_logpdf, states, grid
    )
    return found.d.ravel()


def consistency_study(
    truth: Process | Kernel,
    model: Model,
    sizes: Sequence[int],
    radius: float,
    *,
    dt: float = 1.0,
    distance: str | None = None,
    centre: Any = 0.0,
    spread: float = 1.0,
    judged: int = 100,
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """Fit ever longer stretches of one simulated path, and judge so many draws of each posterior.

    By n, it gives the posterior `mass` further than `radius` from the truth, and its standard
    error. The `distance` is "weak", the default for a `Process`, or "d", that for a `Kernel`. The
    first starts from a normal with this `centre` and `spread`. Other options go to `jd.fit`.
    """
    if not isinstance(truth, Process | Kernel):
        raise TypeError(f"truth must be a jd.Process or a jd.Kernel, not {truth!r}.")
    distance = distance or ("weak" if isinstance(truth, Process) else "d")
    if distance not in ("d", *["weak"] * isinstance(truth, Process)):
        raise ValueError(f"distance must be 'd', or 'weak' for a jd.Process, not {distance!r}.")
    radius, count = check_positive("radius", radius), max(check_count("n", n) for n in sizes)
    if isinstance(truth, Process):
        path = truth.simulate(BURN_IN + count, dt, seed, substeps=12)[-count - 1 :]
    else:
        path = truth.simulate(BURN_IN + count, seed)[-count - 1 :]
    rows = {}
    for n in sizes:
        began = time.perf_counter()
        fit = api.fit(path[: n + 1], model, dt=dt, seed=seed, **options)
        if distance == "d":
            found = _two_step_distances(truth, fit, path, dt, judged)
        elif isinstance(truth, Process) and isinstance(fit, DiffusionFit):
            found = weak_distance(truth, fit, dt, centre=centre, spread=spread, draws=judged)
        else:
            raise ValueError("A model in discrete time has no semigroup. Pass distance='d'.")
        mass, effective = np.mean(found > radius), min(len(found), fit.diagnostics.min_ess)
        rows[n] = {
            "mass": mass,
            "standard_error": np.sqrt(mass * (1 - mass) / effective),
            "median_distance": np.median(found),
            "converged": fit.diagnostics.converged,
            "seconds": time.perf_counter() - began,
        }
        if options.get("progress", True):
            tqdm.write(f"n = {n}: " + ", ".join(f"{k} {v:.4g}" for k, v in rows[n].items()))
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("n")
