"""Priors on the coefficients of a jump diffusion. Each draws its NumPyro sites when called."""

from jdbayes.priors.formula import Formula
from jdbayes.priors.frame import Frame
from jdbayes.priors.jumps import StickBreakingMixture
from jdbayes.priors.vector_frame import VectorFrame
from jdbayes.priors.wavelets import WaveletDrift, WaveletFactor

type AnyFrame = Frame | VectorFrame

__all__ = ["Formula", "StickBreakingMixture", "WaveletDrift", "WaveletFactor"]
