"""The Markov theorem at work: posterior mass further than 0.02 from the truth in d, against n.

It falls to zero for a mixture, and not for an autoregression, which cannot have two humps.
"""

import jax.numpy as jnp
import numpyro.distributions as dist

import jdbayes as jd


def law(x):
    weights = dist.Categorical(logits=jnp.stack([-x, x], -1) / 2)
    return dist.MixtureSameFamily(weights, dist.Normal(jnp.array([2.0, -1.0]), 0.6))


for model in (jd.models.dependent_mixture(), jd.models.ar1()):
    table = jd.theory.consistency_study(jd.Kernel(law), model, (100, 1000, 10_000, 50_000), 0.02)
    print(f"{type(model).__name__}\n{table.round(4)}\n")
