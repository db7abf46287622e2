"""The model zoo. Each entry works with no arguments and takes priors as keywords."""

from jdbayes.models.autoregressions import Autoregression as ar1
from jdbayes.models.autoregressions import NonlinearAutoregression as nonlinear_ar
from jdbayes.models.base import Model
from jdbayes.models.bound import BoundModel
from jdbayes.models.chain import MarkovChain as markov_chain
from jdbayes.models.jump_diffusion import diffusion, jump_diffusion
from jdbayes.models.mean_reverting import ChanKarolyiLongstaffSanders as ckls
from jdbayes.models.mean_reverting import CoxIngersollRoss as cir
from jdbayes.models.mean_reverting import OrnsteinUhlenbeck as ornstein_uhlenbeck
from jdbayes.models.mean_reverting import OrnsteinUhlenbeckWithJumps as ou_jumps
from jdbayes.models.mixtures import DependentMixture as dependent_mixture
from jdbayes.models.mixtures import ExponentialMixture as exponential_mixture
from jdbayes.models.mixtures import SoftmaxMixture as softmax_mixture
from jdbayes.models.mixtures import StationaryMixture as stationary_mixture
from jdbayes.models.prices import Kou as kou
from jdbayes.models.prices import Merton as merton
from jdbayes.models.unit import UnitJumpDiffusion as unit_jump_diffusion

__all__ = [
    "BoundModel",
    "Model",
    "ar1",
    "cir",
    "ckls",
    "dependent_mixture",
    "diffusion",
    "exponential_mixture",
    "jump_diffusion",
    "kou",
    "markov_chain",
    "merton",
    "nonlinear_ar",
    "ornstein_uhlenbeck",
    "ou_jumps",
    "softmax_mixture",
    "stationary_mixture",
    "unit_jump_diffusion",
]
