"""Bayesian nonparametric jump diffusions on JAX and NumPyro."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from jdbayes import datasets, models, priors
from jdbayes.api import fit, from_numpyro, load
from jdbayes.inference.diagnostics import ConvergenceWarning
from jdbayes.process import Process
from jdbayes.results.fit import Fit

__version__ = version("jdbayes")
__all__ = [
    "ConvergenceWarning",
    "Fit",
    "Process",
    "datasets",
    "fit",
    "from_numpyro",
    "load",
    "models",
    "plots",
    "priors",
]


def __getattr__(name: str) -> ModuleType:
    if name == "plots":  # Matplotlib is slow to import
        return import_module("jdbayes.plots")
    raise AttributeError(f"module 'jdbayes' has no attribute {name!r}")
