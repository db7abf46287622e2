"""The model zoo. Each entry works with no arguments and takes priors as keywords."""

from jdbayes.models.base import BoundModel, Model
from jdbayes.models.jump_diffusion import jump_diffusion

__all__ = ["BoundModel", "Model", "jump_diffusion"]
