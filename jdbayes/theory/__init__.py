"""The quantities in the two papers' consistency theorems, as tools."""

from jdbayes.theory.conditions import check_conditions
from jdbayes.theory.consistency import consistency_study, one_euler_step
from jdbayes.theory.covers import ar1_cell_width, numerator_bound, root_prior_mass
from jdbayes.theory.distances import (
    distance_bounds,
    distances,
    hellinger,
    integrated_kl,
    minorisation,
    two_step_hellinger,
)
from jdbayes.theory.divergence import kl_rate, split_kl_rate, transition_kl
from jdbayes.theory.paths import path_log_likelihood
from jdbayes.theory.predictives import martingale, predictive, prior_logpdf, two_step_predictive
from jdbayes.theory.semigroups import lipschitz_constant, semigroup, weak_distance
from jdbayes.theory.support import prior_mass, shell_mass
from jdbayes.theory.unit_noise import Lamperti

__all__ = [
    "Lamperti",
    "ar1_cell_width",
    "check_conditions",
    "consistency_study",
    "distance_bounds",
    "distances",
    "hellinger",
    "integrated_kl",
    "kl_rate",
    "lipschitz_constant",
    "martingale",
    "minorisation",
    "numerator_bound",
    "one_euler_step",
    "path_log_likelihood",
    "predictive",
    "prior_logpdf",
    "prior_mass",
    "root_prior_mass",
    "semigroup",
    "shell_mass",
    "split_kl_rate",
    "transition_kl",
    "two_step_hellinger",
    "two_step_predictive",
    "weak_distance",
]
