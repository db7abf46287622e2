"""Laws of jump sizes. A size has shape (d,), in one dimension too."""

from jdbayes.laws.normal import HollowMixture, Mixture, NormalMixture, ScaledLaw
from jdbayes.laws.other import DoubleExponential, OtherLaw, size_law

__all__ = [
    "DoubleExponential",
    "HollowMixture",
    "Mixture",
    "NormalMixture",
    "OtherLaw",
    "ScaledLaw",
    "size_law",
]
