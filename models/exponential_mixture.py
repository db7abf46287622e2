"""Does a large move in the gas price foretell another? Sizes of daily log returns, in percent.

Data: US Energy Information Administration.
"""

import numpy as np

import jdbayes as jd

sizes = 100 * np.log(jd.datasets.henry_hub()["2016":"2019"]).diff().abs()
fit = jd.fit(sizes[sizes > 0].to_numpy(), jd.models.exponential_mixture())
print(fit.summary())
fit.plot().savefig("exponential_mixture.png")
