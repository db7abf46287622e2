"""Nested records as JSON and a table of arrays. Only the classes listed here are ever built."""

import dataclasses
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd

from jdbayes import models, priors
from jdbayes.inference.diagnostics import Diagnostics
from jdbayes.inference.run import Run
from jdbayes.laws.stable import TruncatedStable
from jdbayes.models.jump_diffusion import JumpDiffusion
from jdbayes.observations import Transitions
from jdbayes.observations.clock import Clock
from jdbayes.observations.recording import Recording
from jdbayes.observations.transforms import Transform
from jdbayes.observations.transitions import Gaps
from jdbayes.posterior.coordinates import Whitening
from jdbayes.posterior.first_points import FirstPoints
from jdbayes.posterior.plan import Shift
from jdbayes.posterior.points import Points
from jdbayes.posterior.rounding import ScalarRounding, VectorRounding
from jdbayes.posterior.target import Space
from jdbayes.priors.lag_frame import LagFrame

# These names, and their classes' fields, are part of the file format. A field that was added to a
# class has a default, which older files take.
RECORDS: dict[str, type] = {
    "run": Run,
    "diagnostics": Diagnostics,
    "shift": Shift,
    "transitions": Transitions,
    "clock": Clock,
    "recording": Recording,
    "transform": Transform,
    "space": Space,
    "whitening": Whitening,
    "frame": priors.Frame,
    "vector_frame": priors.VectorFrame,
    "scalar_rounding": ScalarRounding,
    "vector_rounding": VectorRounding,
    "points": Points,
    "jump_diffusion": JumpDiffusion,
    "wavelet_drift": priors.WaveletDrift,
    "wavelet_factor": priors.WaveletFactor,
    "stick_breaking_mixture": priors.StickBreakingMixture,
    "ornstein_uhlenbeck": models.ornstein_uhlenbeck,
    "cir": models.cir,
    "ckls": models.ckls,
    "ou_jumps": models.ou_jumps,
    "merton": models.merton,
    "kou": models.kou,
    "first_points": FirstPoints,
    "gaps": Gaps,
    "lag_frame": LagFrame,
    "truncated_stable": TruncatedStable,
    "uniform_wavelets": priors.UniformWavelets,
    "net": priors.Net,
    "truncated_stick_breaking": priors.TruncatedStickBreaking,
    "exponentiated_density": priors.ExponentiatedDensity,
    "monotone_jump": priors.MonotoneJump,
    "lag_curves": priors.LagCurves,
    "unit_jump_diffusion": models.unit_jump_diffusion,
    "ar1": models.ar1,
    "nonlinear_ar": models.nonlinear_ar,
    "softmax_mixture": models.softmax_mixture,
    "stationary_mixture": models.stationary_mixture,
    "exponential_mixture": models.exponential_mixture,
    "dependent_mixture": models.dependent_mixture,
    "markov_chain": models.markov_chain,
}
_LAWS = (
    "Beta Cauchy Exponential Gamma HalfCauchy HalfNormal Laplace LogNormal Normal StudentT Uniform"
)
RECORDS |= {name: getattr(dist, name) for name in _LAWS.split()}
_KINDS = {record: kind for kind, record in RECORDS.items()}

type Arrays = dict[str, np.ndarray]


class NotEncodable(TypeError):
    """It holds code, or an object that the format does not know."""


def _fields(record: Any) -> dict[str, Any]:
    if isinstance(record, dist.Distribution):
        return {name: getattr(record, name) for name in record.arg_constraints}
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    return record._asdict()


def _index_fields(index: pd.Index) -> dict[str, Any]:
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        zone = getattr(index.tz, "key", str(index.tz))
        return _index_fields(index.tz_convert(None)) | {"zone": "UTC" if "(" in zone else zone}
    name = None if index.name is None else str(index.name)
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex):
        return {"values": index.asi8, "dtype": str(index.dtype), "name": name}
    values = index.to_numpy() if index.dtype.kind in "iuf" else tuple(map(str, index))
    return {"values": values, "dtype": None, "name": name}


def _index(values: Any, dtype: str | None, name: str | None, zone: str | None = None) -> pd.Index:
    if dtype and dtype.startswith("period"):
        return pd.PeriodIndex.from_ordinals(values, freq=dtype[7:-1], name=name)
    index = pd.Index(values.view(dtype) if dtype else values, name=name)
    return pd.DatetimeIndex(index).tz_localize("UTC").tz_convert(zone) if zone else index


def encode(value: Any, arrays: Arrays) -> Any:
    """Something that `json` can write. Arrays are added to `arrays`, and named in their place."""

    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {key: encode(item, arrays) for key, item in items.items()}

    if isinstance(value, np.ndarray | jax.Array):
        arrays[name := f"array_{len(arrays)}"] = np.asarray(value)
        return {"array": name}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, pd.Index):
        return {"index": each(_index_fields(value))}
    if type(value) in _KINDS:
        return {_KINDS[type(value)]: each(_fields(value))}
    if type(value) is tuple:
        return [encode(item, arrays) for item in value]
    if type(value) is dict:
        return {"table": each(value)}
    raise NotEncodable(f"{value!r} cannot be written to a file.")


def decode(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, list):
        return tuple(decode(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        return arrays[content]
    build: Any = (RECORDS | {"table": dict, "index": _index})[kind]
    return build(**{key: decode(item, arrays) for key, item in content.items()})
