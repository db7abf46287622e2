"""A user's own NumPyro run of a bound model, read as a `Run`."""

from dataclasses import replace

import numpy as np
from numpyro.infer import MCMC

from jdbayes.inference.run import Run
from jdbayes.models.bound import POSITION, BoundModel
from jdbayes.posterior.plan import Likelihood
from jdbayes.posterior.report import columns

# NumPyro's extra fields, under ArviZ's names.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "num_steps": "n_steps",
    "accept_prob": "acceptance_rate",
}


def read_mcmc(bound: BoundModel, mcmc: MCMC) -> Run:
    if getattr(mcmc.sampler, "model", None) is not bound:
        raise ValueError(
            "This MCMC does not sample this bound model. Pass the one that it was given."
        )
    if mcmc.last_state is None:
        raise ValueError("This MCMC has not been run. Call mcmc.run(key) first.")
    z = np.asarray(mcmc.get_samples(group_by_chain=True)[POSITION])
    fields = mcmc.get_extra_fields(group_by_chain=True)
    stats = {"diverging": np.zeros(z.shape[:2], bool)}
    stats |= {_STATS[name]: np.asarray(fields[name]) for name in _STATS.keys() & fields.keys()}
    run = Run.of(bound.plan, bound.target, z, bound.target.theta(z), stats)
    shift = bound.plan.shift(bound.target, z, columns(run.report))
    asked: Likelihood = "auto" if bound.target.tilt else "skeleton"
    return replace(run, transitions=bound.transitions, asked=asked).with_checks(shift=shift)
