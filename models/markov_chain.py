"""Daily rainfall classes at Alofi, Niue: one lag, and whether more matter.

The data are from Avery and Henderson (1999), Applied Statistics 48. They are `rain` in the R
package markovchain.
"""

import argparse

import pandas as pd

import jdbayes as jd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", help="a CSV file with the column `rain`")
rain = pd.read_csv(parser.parse_args().path)["rain"]
fit = jd.fit(rain, jd.models.markov_chain())
print(fit.summary())
longer = jd.fit(rain, jd.models.markov_chain(order=3), draws=500).summary()
print("\nWith three lags:", longer.filter(like="lag_matters", axis=0)["mean"].to_dict())
fit.plot().savefig("markov_chain.png")
