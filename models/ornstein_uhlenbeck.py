"""The half-life of a shock to monthly gas prices.

Data: US Energy Information Administration.
"""

import numpy as np

import jdbayes as jd

price = jd.datasets.henry_hub().resample("ME").last()
fit = jd.fit(price, jd.models.ornstein_uhlenbeck(), transform="log")
print(fit.summary())
half_life = np.log(2) / fit.idata.posterior.kappa
print("Half-life in months, 5% to 95%:", half_life.quantile([0.05, 0.5, 0.95]).values.round(1))
jd.plots.forecast(fit, 24).figure.savefig("ornstein_uhlenbeck.png")
