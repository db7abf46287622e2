"""Priors on the coefficients of a jump diffusion. Each draws its NumPyro sites when called."""

from jdbayes.priors.jumps import StickBreakingMixture
from jdbayes.priors.wavelets import WaveletDrift, WaveletFactor

__all__ = ["StickBreakingMixture", "WaveletDrift", "WaveletFactor"]
