"""Bayesian nonparametric jump diffusions on JAX and NumPyro."""

from importlib.metadata import version

from jdbayes import datasets, models, priors
from jdbayes.api import ConvergenceWarning, fit, from_numpyro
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
    "models",
    "priors",
]
