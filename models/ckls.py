"""By what power of their level does the noise of monthly gas prices grow?

Data: US Energy Information Administration.
"""

import jdbayes as jd

price = jd.datasets.henry_hub().resample("ME").last()
fit = jd.fit(price, jd.models.ckls(), time_unit="year")
print(fit.summary())
print(f"Chance that it outgrows a square root: {(fit.idata.posterior.gamma > 0.5).mean():.2f}")
jd.plots.sigma(fit).figure.savefig("ckls.png")
