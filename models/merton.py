"""Daily gas returns with normal jumps, and the dates on which those fell.

Data: US Energy Information Administration.
"""

import jdbayes as jd

price = jd.datasets.henry_hub()["2009":"2019"]
fit = jd.fit(price, jd.models.merton(), transform="log", time_unit="year")
print(fit.summary())
jd.plots.jumps(fit).figure.savefig("merton.png")
