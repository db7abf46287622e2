"""Corollary 1, under which a prior's posterior is consistent."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from jdbayes.arguments import check_count
from jdbayes.dynamics import Dynamics, is_function
from jdbayes.lamperti import UnitNoise
from jdbayes.laws.compact import JumpSet
from jdbayes.limits import MOST_DIMENSIONS
from jdbayes.models import Model
from jdbayes.models.markov import MarkovModel
from jdbayes.models.unit import UnitJumpDiffusion
from jdbayes.observations import read
from jdbayes.posterior.target import Space
from jdbayes.priors import ExponentiatedDensity, Formula, MonotoneJump, WaveletDrift
from jdbayes.priors.bounded import BoundedPrior, Signature
from jdbayes.process import Process
from jdbayes.theory.process_conditions import check_process_conditions, drift_verdicts
from jdbayes.theory.verdicts import UNKNOWN, Conditions, Verdict, certified, refuted

NAMES = {
    0: "Sigma is known, and the rate of marks is constant",
    1: "One Lipschitz constant holds for all drifts",
    2: "Each drift points inward, at a linear rate",
    3: "The prior has mass near each of its drifts",
    4: "One Lipschitz constant in the state holds for all jump functions",
    5: "Each is Lipschitz in the mark",
    6: "Mark zero gives no jump",
    7: "All have one compact image, without zero",
    8: "Each attains its extremes at bounded states",
    9: "None is anywhere constant in the mark",
    10: "The prior has mass near each of its jump functions",
    11: "Marks lie in one compact set without zero, and their rate is bounded",
    12: "Their density is bounded above and below there",
    13: "The prior has mass near each of its measures of marks",
}
_FIXED = certified("it is known")


def _one_process(model: Model, d: int) -> Dynamics:
    """That at the centre of the prior, in the scales of a made-up series."""
    series = read(10 + np.random.default_rng(0).standard_normal((200, d)))
    space = Space.non_centred(model, model.measure(series))
    return space.process(jax.numpy.asarray(space.whitening.flat_loc))


def _form(model: Model, d: int) -> Verdict:
    sigma, unit = getattr(model, "sigma", None), isinstance(model, UnitJumpDiffusion)
    if is_function(sigma):
        try:
            origin = np.broadcast_to(getattr(model, "origin", 0.0), d)
            UnitNoise(sigma, origin).check(origin + 0.1 * np.eye(d))
        except ValueError as error:
            return refuted("sigma has no Lamperti transform", str(error))
        return UNKNOWN
    if not (unit or isinstance(sigma, Real | tuple)):
        return refuted("sigma is learned", "its prior")
    if not (unit and isinstance(getattr(model, "rate", None), Real | dist.Distribution | None)):
        return UNKNOWN
    return certified("the rest is judged in the coordinates where sigma is the identity")


def _drift(model: Model, d: int) -> dict[int, Verdict]:
    part = getattr(model, "drift", "unknown")
    if isinstance(part, BoundedPrior):
        bound, slope, radius = part.constants(Signature(d, d))
        steepest = max(slope, part.pull) if d == 1 else math.hypot(slope, part.pull)
        return {
            1: certified("its coefficients are bounded", steepest**2),
            2: certified(f"beyond {2 * (radius + bound / part.pull):.4g}", part.pull / 2),
            3: certified("for truths within its bound and truncation"),
        }
    if isinstance(part, WaveletDrift):
        return {
            1: refuted("normal coefficients have no bound", "a draw with them all multiplied by k"),
            2: certified("beyond its domain it gains a linear pull"),
            3: certified("for truths within its levels and domain"),
        }
    unit: Any = replace(model, sigma=None) if isinstance(model, UnitJumpDiffusion) else model
    found = dict(zip((1, 2), drift_verdicts(_one_process(unit, d).drift_at, d), strict=True))
    if isinstance(part, str | Formula | dist.Distribution):  # one draw can refute, but not certify
        return {number: verdict for number, verdict in found.items() if verdict.status == "refuted"}
    return found | {3: _FIXED}


def _jump_function(jump: Any, support: JumpSet | None) -> dict[int, Verdict]:
    if jump is None:
        verdicts = dict.fromkeys((6, 8, 9, 10), certified("each jump is its mark"))
        return verdicts | {
            4: certified("jumps ignore the state", 0),
            5: verdicts[6]._replace(constant=1.0),
        }
    if not (isinstance(jump, MonotoneJump) and support):
        return {}
    bound, slope, radius = jump.exponent.constants(jump.signature(support))
    longest = max(support.reach - support.hole, 2 * support.hole)
    return {
        4: certified("its exponent is Lipschitz", support.dimension * (longest * slope / 2) ** 2),
        5: certified("its exponent is bounded", math.exp(4 * bound)),
        6: certified("only its values on the set of marks matter"),
        8: certified("it is constant along rays beyond a radius", radius),
        9: certified("its slope has a floor", math.exp(-2 * bound)),
        10: certified("for truths within its bound and truncation"),
    }


def _most_rate(model: UnitJumpDiffusion) -> float:
    if isinstance(model.rate, dist.Distribution):
        return float(getattr(model.rate.support, "upper_bound", np.inf))
    return float(model.rate) if isinstance(model.rate, Real) else model.most_rate


def _marks(model: Model, d: int) -> dict[int, Verdict]:
    unit = model if isinstance(model, UnitJumpDiffusion) else None
    if unit and unit.known_jumps:
        return {
            11: refuted("its known jumps reach zero, as only Theorem 1 allows", unit.known_jumps)
        }
    if unit and not isinstance(unit.sizes, dist.Distribution | None):
        floor = "a bounded exponent" if isinstance(unit.sizes, ExponentiatedDensity) else "normals"
        verdicts = {12: certified(f"it is made of {floor}"), 13: certified("within its truncation")}
    elif unit and isinstance(law := unit.sizes, dist.Uniform) and np.all(law.low * law.high > 0):
        verdicts = {12: certified("it is uniform"), 13: _FIXED}
    else:
        process = _one_process(replace(unit, sigma=None) if unit else model, d)
        if not process.has_jumps:
            return dict.fromkeys((7, 11, 12, 13), certified("it has no jumps"))
        marks = process.marks_at(jax.numpy.full(d, 10.0))
        size = np.sqrt(marks.mean_square()) * np.array([[1e-3], [-1e-3]])
        if not (near := np.asarray(marks.density(size)) > 0).any():
            return {}
        return dict.fromkeys((7, 11), refuted("marks come near zero", size[near][0].tolist()))
    assert unit is not None
    if unit.jump is None or (isinstance(unit.jump, MonotoneJump) and verdicts[13] is not _FIXED):
        verdicts[7] = certified("each maps the set of marks onto itself")
    if not isinstance(unit.rate, Real | dist.Distribution | None):
        return verdicts
    if np.isinf(most := _most_rate(unit)):
        return verdicts | {11: refuted("the rate has no bound", "its prior")}
    return verdicts | {11: certified("by construction", most)}


@jax.enable_x64(True)
def check_conditions(subject: Model | Process, dimension: int | None = None) -> Conditions:
    """Corollary 1 for a model, in one dimension by default, or Proposition 1 for a process.

    Each condition is certified by construction, refuted with a witness, or unknown. Lipschitz
    constants are squared. `.holds` says whether all are certified.
    """
    d = None if dimension is None else check_count("dimension", dimension, 1, MOST_DIMENSIONS)
    if isinstance(subject, Process):
        return check_process_conditions(subject, d or subject.coordinates())
    if not isinstance(subject, Model) or isinstance(subject, MarkovModel):
        raise TypeError(f"Pass a jd.Process or a model in continuous time, not {subject!r}.")
    d = d or 1
    support = subject.support(d) if isinstance(subject, UnitJumpDiffusion) else None
    verdicts = {0: _form(subject, d)} | _drift(subject, d) | _marks(subject, d)
    if support or subject.has_formula:
        verdicts |= _jump_function(getattr(subject, "jump", None), support)
    return Conditions(NAMES, verdicts)
