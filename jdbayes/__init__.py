"""Bayesian nonparametric jump diffusions on JAX and NumPyro."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from jdbayes import datasets, models, priors
from jdbayes.api import fit, from_numpyro, load
from jdbayes.inference.diagnostics import ConvergenceWarning
from jdbayes.laws.stable import TruncatedStable
from jdbayes.many import fit_many
from jdbayes.markov import Kernel
from jdbayes.process import Process
from jdbayes.results.diffusion_fit import DiffusionFit
from jdbayes.results.fit import Fit
from jdbayes.results.markov_fit import MarkovFit

__version__ = version("jdbayes")
__all__ = [
    "ConvergenceWarning",
    "DiffusionFit",
    "Fit",
    "Kernel",
    "MarkovFit",
    "Process",
    "TruncatedStable",
    "datasets",
    "fit",
    "fit_many",
    "from_numpyro",
    "load",
    "models",
    "plots",
    "priors",
    "theory",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("plots", "theory"):  # slow to import, and often not needed
        return import_module(f"jdbayes.{name}")
    raise AttributeError(f"module 'jdbayes' has no attribute {name!r}")
