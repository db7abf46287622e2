"""The plan of a model in discrete time: how many components it needs, and where its modes are."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jax import Array
from scipy import special

from jdbayes.batching import on_all_cores
from jdbayes.compiled_code import compiled
from jdbayes.likelihoods.pointwise import Pointwise
from jdbayes.limits import MOST_PARAMETERS, check_size
from jdbayes.numerics import Floats
from jdbayes.observations import Transitions
from jdbayes.posterior.coordinates import Prior
from jdbayes.posterior.mode import Laplace, at_fixed_amplitudes, descend, freed
from jdbayes.posterior.net_posterior import with_first_members
from jdbayes.posterior.plan import Form, Likelihood, Plan
from jdbayes.posterior.target import Space, Target
from jdbayes.priors.lag_frame import LagFrame

# Numbers of components to try in turn, each with the room that compiled code keeps for it.
LADDER = ((1, 3), (2, 3), (3, 3), (4, 6), (6, 6), (9, 12), (12, 12))
RESTARTS = 4
# In log evidence: what each component must gain, beside a tenth of the root of the series' length,
# and how far behind a mode still counts. Components that gain less are barely identified.
WORTH_ADDING, OUTWEIGHED = 2.0, 3.0
# Modes are the same if their log densities differ by less, in root sum of squares over the data.
SAME = 2.0


@dataclass(frozen=True)
class ExactPlan(Plan):
    def attempts(self, likelihood: Likelihood, form: Form) -> Iterator[tuple[Plan, Target]]:
        yield self, self.laplace.target


class _Mode(NamedTuple):
    laplace: Laplace
    log_evidence: float
    log_densities: Floats

    @classmethod
    def of(cls, laplace: Laplace) -> "_Mode":
        target, mode, root = laplace
        volume = np.linalg.slogdet(2 * math.pi * root.T @ root)[1] / 2
        densities = np.asarray(_log_densities(target, target.theta(mode)))
        return cls(laplace, volume - target.evaluate(mode)[0], densities)


@compiled
def _log_densities(target: Target, theta: Array) -> Array:
    data = target.likelihood
    return data.weights * target.space.process(theta).at(data.states).log_prob(data.ends)


def _modes(model: Prior, frame: LagFrame, data: Transitions) -> list[_Mode]:
    """The distinct ones that searches from several starts find, best first."""
    space = Space.non_centred(model, frame)
    mixture = space.whitening.mask("kernels")
    check_size(
        "The model's parameters", int(space.whitening.free.sum()), MOST_PARAMETERS, "Use fewer."
    )
    space = with_first_members(space, data.states, data.y[:, None], data.step**0 / frame.noise**2)
    target = Target(space, Pointwise.of(data))
    modes = [_Mode.of(first := at_fixed_amplitudes(target))]

    def restart(seed: int) -> Floats:
        jolt = mixture * np.random.default_rng(seed).normal(0, 0.7, space.size)
        return descend(target.evaluate, jolt + first.mode * ~mixture * (seed % 2), first.root, 80)[
            0
        ]

    least = target.evaluate(first.mode)[0]
    for end in on_all_cores(restart, range(RESTARTS if frame.used > 1 else 0)):
        densities = np.asarray(_log_densities(target, target.theta(end)))
        is_new = all(np.linalg.norm(densities - mode.log_densities) > SAME for mode in modes)
        if is_new and (value := target.evaluate(end)[0]) < least + 2 * OUTWEIGHED:
            least, mode = min(least, value), _Mode.of(at_fixed_amplitudes(target, end, first.root))
            if all(np.linalg.norm(mode.log_densities - m.log_densities) > SAME for m in modes):
                modes.append(mode)
    return sorted(modes, key=lambda mode: -mode.log_evidence)


def prepare_exact(model: Prior, frame: LagFrame, data: Transitions, grow: bool) -> Plan:
    """With `grow`, add components for as long as they raise the evidence."""
    best = _modes(model, frame.with_components(*LADDER[0]) if grow else frame, data)
    for used, room in LADDER[1:] if grow else ():
        modes = _modes(model, frame.with_components(used, room), data)
        added = used - best[0].laplace.target.space.frame.used
        price = added * (WORTH_ADDING + np.sqrt(len(data)) / 10)
        if modes[0].log_evidence > best[0].log_evidence + price:
            best = modes
        elif used >= LADDER[0][1]:
            break
    best = [mode for mode in best if mode.log_evidence > best[0].log_evidence - OUTWEIGHED]
    shares = special.softmax([mode.log_evidence for mode in best])
    first, *others = (ExactPlan(data, freed(mode.laplace)) for mode in best)
    return ExactPlan(data, first.laplace, rivals=tuple(zip(shares[1:], others, strict=True)))
