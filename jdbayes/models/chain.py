"""A Markov chain on a finite set of labels."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy import special

from jdbayes.arguments import check_positive
from jdbayes.limits import check_size
from jdbayes.markov import Atoms, Kernel, Mixture
from jdbayes.models.markov import MarkovModel
from jdbayes.numerics import Floats
from jdbayes.observations import Transitions, read
from jdbayes.observations.labels import Labels, as_labels, as_paths, labels_in, numbered
from jdbayes.observations.lags import with_lags
from jdbayes.posterior.plan import Plan
from jdbayes.priors.lag_frame import LagFrame

MOST_PROBABILITIES = 20_000


@dataclass(frozen=True, kw_only=True)
class MarkovChain(MarkovModel):
    """Each row of transition probabilities is Dirichlet, with `concentration` for each state.

    `states` lists the labels, if some are not in the data. With `order`, every set of lags is as
    likely as any other to be the one that matters, and rows that differ only in the rest are equal.
    """

    has_formula: ClassVar[bool] = True

    concentration: float = 1.0
    states: Labels | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("concentration", self.concentration)
        if self.states is not None:
            object.__setattr__(self, "states", states := as_labels(self.states))
            if len(set(states)) < len(states):
                raise ValueError(f"states must all differ, but they are {list(states)}.")
        if self.bounds or self.scale or self.domain:
            raise ValueError("A chain of labels has no bounds, scale or domain.")

    def read(self, data: Any, likelihood: str, *options: Any) -> Transitions:
        dt, times, time_unit, *unwanted = options
        if likelihood != "auto" or any(option is not None for option in unwanted):
            raise ValueError("A chain of labels takes no likelihood=, transform= or tick=.")
        paths = as_paths(data)
        if len(labels := self.states or labels_in(paths)) < 2:
            raise ValueError(f"A chain needs two states or more, and data has {list(labels)}.")
        advice = (
            "Merge labels, lower the order, or use a model of numbers, such as dependent_mixture."
        )
        count = float(len(labels)) ** (self.order + 1)
        check_size("The transition probabilities", count, MOST_PROBABILITIES, advice)
        # A tick of 1 lets residuals break their ties.
        codes = read(numbered(paths, labels), dt, times, time_unit, None, 1.0)
        return replace(with_lags(codes, self.order), labels=labels)

    def read_like(self, fitted: Transitions, data: Any, dt: Any, times: Any) -> Transitions:
        return super().read_like(fitted, numbered(as_paths(data), fitted.labels), dt, times)

    def plan(self, transitions: Transitions, *options: Any, **named: Any) -> Plan:
        if self.order > 1:
            raise ValueError("The choice of a chain's lags has no gradient. Use jd.fit.")
        return super().plan(transitions, *options, **named)

    def measure(self, data: Transitions) -> LagFrame:
        return super().measure(data).with_components(len(data.labels), len(data.labels))

    def prior(self, frame: LagFrame) -> Kernel:
        count = frame.components
        gamma = dist.Gamma(self.concentration).expand((count**self.order, count)).to_event(2)
        logs = jnp.log(numpyro.sample("weights", gamma))
        logs -= jnp.log(jnp.exp(logs).sum(1, keepdims=True))
        numpyro.deterministic("transition", jnp.exp(logs))
        if self.order > 1:
            table = logs.reshape((count,) * (self.order + 1))
            varies = [jnp.ptp(table, axis).max() > 0 for axis in range(self.order)]
            numpyro.deterministic("lag_matters", 1.0 * jnp.array(varies))

        def law(*lags: Array) -> Mixture:
            row = count ** np.arange(self.order)[::-1] @ jnp.stack(lags).astype(int)
            return Mixture(logs[row].T, Atoms(np.arange(1.0 * count)[:, None]))

        return Kernel(law, self.order)

    def posterior(self, data: Transitions, draws: int, rng: np.random.Generator) -> Floats:
        """Exact draws of theta: the logs of gamma variates, which each row normalises."""
        counts = np.zeros((len(data.labels),) * (self.order + 1))
        np.add.at(counts, (*data.states.T.astype(int), data.y.astype(int)), 1)
        lags = range(self.order)
        ignored = [
            axes
            for size in range(self.order + (self.order > 1))
            for axes in itertools.combinations(lags, size)
        ]
        tables = [counts.sum(axes, keepdims=True) + self.concentration for axes in ignored]

        def log_beta(table: Floats) -> float:
            return special.gammaln(table).sum() - special.gammaln(table.sum(-1)).sum()

        evidence = [log_beta(t) - log_beta(np.full_like(t, self.concentration)) for t in tables]
        picks = rng.choice(len(tables), draws, p=special.softmax(evidence))
        theta = np.empty((draws, *counts.shape))
        for pick in np.unique(picks):
            size = (picks == pick).sum(), *tables[pick].shape
            theta[picks == pick] = np.log(np.maximum(rng.gamma(tables[pick], size=size), 1e-300))
        return theta.reshape(draws, -1)
