"""Two regimes, of which the last value makes one likelier; and the minorant that this gives."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

import jdbayes as jd


def law(x):
    weights = dist.Categorical(logits=jnp.stack([0 * x, 2 * x], -1))
    return dist.MixtureSameFamily(weights, dist.Normal(jnp.array([-1.0, 2.0]), 1.0))


fit = jd.fit(jd.Kernel(law).simulate(1000), jd.models.softmax_mixture())
print(fit.summary())
beta = jd.theory.minorisation(fit.transition_logpdf, [-20, 0, 20], np.linspace(-7, 8, 151)).beta
print(f"beta: {beta.mean():.3f} ± {beta.std():.3f}, where the truth is 0.134")
fit.plot().savefig("softmax_mixture.png")
