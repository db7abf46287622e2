"""A reversible model of monthly log gas prices, whose long-run law is a mixture of normals.

Data: US Energy Information Administration.
"""

import jdbayes as jd

monthly = jd.datasets.henry_hub().resample("ME").last()
fit = jd.fit(monthly, jd.models.stationary_mixture(), transform="log")
print(fit.summary())
fit.plot().savefig("stationary_mixture.png")
