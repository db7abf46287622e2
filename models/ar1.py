"""Are monthly log gas prices stationary? The prior does not assume it.

Data: US Energy Information Administration.
"""

import jdbayes as jd

monthly = jd.datasets.henry_hub().resample("ME").last()
fit = jd.fit(monthly, jd.models.ar1(), transform="log")
print(fit.summary())
print(f"Probability that |theta| < 1: {float((abs(fit.idata.posterior.theta) < 1).mean()):.3f}")
fit.plot().savefig("ar1.png")
