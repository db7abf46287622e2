"""Monthly gas prices as a square-root process: could they reach zero, and where do they settle?

Data: US Energy Information Administration.
"""

import jdbayes as jd

price = jd.datasets.henry_hub().resample("ME").last()
fit = jd.fit(price, jd.models.cir(), time_unit="year")
print(fit.summary())
p = fit.idata.posterior
print(f"Chance that zero is out of reach: {(2 * p.kappa * p.theta > p.sigma**2).mean():.2f}")
jd.plots.stationary_density(fit).figure.savefig("cir.png")
