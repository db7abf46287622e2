"""Weekly gas prices that revert and jump: are the jumps real, and when will $6 be seen?

Data: US Energy Information Administration.
"""

import jdbayes as jd

price = jd.datasets.henry_hub().resample("W").last()
fit = jd.fit(price, jd.models.ou_jumps(), transform="log", time_unit="year")
print(fit.summary())
print(fit.evidence_for_jumps())
print(fit.first_passage(6.0, horizon=[0.25, 1, 5]).mean(("chain", "draw")).to_series())
fit.plot().savefig("ou_jumps.png")
