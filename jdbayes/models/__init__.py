"""The model zoo. Each entry works with no arguments and takes priors as keywords."""

from jdbayes.models.base import BoundModel, Model
from jdbayes.models.jump_diffusion import diffusion, jump_diffusion
from jdbayes.models.mean_reverting import ChanKarolyiLongstaffSanders as ckls
from jdbayes.models.mean_reverting import CoxIngersollRoss as cir
from jdbayes.models.mean_reverting import OrnsteinUhlenbeck as ornstein_uhlenbeck
from jdbayes.models.mean_reverting import OrnsteinUhlenbeckWithJumps as ou_jumps
from jdbayes.models.prices import Kou as kou
from jdbayes.models.prices import Merton as merton

__all__ = [
    "BoundModel",
    "Model",
    "cir",
    "ckls",
    "diffusion",
    "jump_diffusion",
    "kou",
    "merton",
    "ornstein_uhlenbeck",
    "ou_jumps",
]
