"""A noisy logistic map, whose mean no line describes."""

import jax.numpy as jnp
import numpyro.distributions as dist

import jdbayes as jd

truth = jd.Kernel(lambda x: dist.Normal(3.6 * jnp.clip(x * (1 - x), 0.02), 0.04))
fit = jd.fit(truth.simulate(400, start=0.3), jd.models.nonlinear_ar())
print(fit.summary())
fit.plot().savefig("nonlinear_ar.png")
