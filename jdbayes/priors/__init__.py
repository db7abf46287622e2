"""Priors on the coefficients of a jump diffusion. Each draws its NumPyro sites when called."""

from jdbayes.priors.bounded import UniformWavelets
from jdbayes.priors.compact_jumps import ExponentiatedDensity, MonotoneJump, TruncatedStickBreaking
from jdbayes.priors.formula import Formula
from jdbayes.priors.frame import Frame
from jdbayes.priors.jumps import StickBreakingMixture
from jdbayes.priors.lagged import LagCurves
from jdbayes.priors.net import Net
from jdbayes.priors.vector_frame import VectorFrame
from jdbayes.priors.wavelets import WaveletDrift, WaveletFactor

type AnyFrame = Frame | VectorFrame

__all__ = [
    "ExponentiatedDensity",
    "Formula",
    "LagCurves",
    "MonotoneJump",
    "Net",
    "StickBreakingMixture",
    "TruncatedStickBreaking",
    "UniformWavelets",
    "WaveletDrift",
    "WaveletFactor",
]
