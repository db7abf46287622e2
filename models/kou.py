"""Do exponential jumps describe daily gas returns better than normal ones?

Data: US Energy Information Administration.
"""

import arviz as az

import jdbayes as jd

price = jd.datasets.henry_hub()["2009":"2019"]
models = {"kou": jd.models.kou(), "merton": jd.models.merton()}
fits = {name: jd.fit(price, m, transform="log", time_unit="year") for name, m in models.items()}
print(fits["kou"].summary())
print(az.compare({name: fit.add_log_likelihood() for name, fit in fits.items()}))
jd.plots.levy_density(fits["kou"]).figure.savefig("kou.png")
