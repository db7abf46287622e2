"""The jump-diffusion paper's own priors on a simulated series: uniform wavelets, and a net."""

import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist

import jdbayes as jd

truth = jd.Process(lambda x: 1 - 1.5 * x, 1.0, 0.4, dist.Normal(-2.0, 0.4))
path, x = truth.simulate(600, dt=0.5), np.linspace(-2.5, 2.5)
figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
for drift, (left, right) in zip((jd.priors.UniformWavelets(), jd.priors.Net()), axes, strict=True):
    model = jd.models.unit_jump_diffusion(drift=drift)
    print(jd.theory.check_conditions(model))
    fit = jd.fit(path, model, dt=0.5, chains=2, draws=60)  # a sketch; converging takes longer
    print(fit.summary())
    jd.plots.drift(fit, left).plot(x, 1 - 1.5 * x, "k--")
    jd.plots.levy_density(fit, right).plot(x - 1, truth.levy_density(x - 1), "k--")
figure.savefig("unit_jump_diffusion.png")
