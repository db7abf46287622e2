"""How much of gas prices' movement needs jumps? Fit them without any, and see what is missed.

Data: US Energy Information Administration.
"""

import jdbayes as jd

price = jd.datasets.henry_hub()["2010":"2013"]
fit = jd.fit(price, jd.models.diffusion(), transform="log", time_unit="year")
print(fit.summary())
print(fit.check().statistics.round(3))
jd.plots.residual_quantiles(fit).figure.savefig("diffusion.png")
