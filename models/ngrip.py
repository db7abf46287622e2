"""Fit a two-dimensional jump diffusion to the NGRIP ice core's d18O and log calcium.

The data are not bundled. They are NGRIP_10yr.csv of Erhardt et al. (2019), Climate of the Past 15,
811, published at https://doi.org/10.5281/zenodo.2645175 and in the data folder of
https://github.com/terhardt/DO-progression. d18O: NGRIP members (2004), Gkinis et al. (2014).

From one decade to the next, most of the change in d18O is measurement noise, which a Markov model
cannot hold. So the rows are averaged over longer spans, on which the abrupt warmings are jumps.
"""

import argparse

import numpy as np
import pandas as pd

import jdbayes as jd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", help="NGRIP_10yr.csv")
parser.add_argument("--years", type=int, default=50, help="the span to average over")
parser.add_argument("--figure", default="ngrip.png", help="where to write the figure")
options = parser.parse_args()

core = pd.read_csv(options.path, comment="#", index_col="Age_BP")
data = pd.DataFrame({"d18O": core["d18O"], "log Ca": np.log(core["Ca"])})
# Ages run backwards. Time is in thousands of years.
data = data.groupby(-data.index // options.years * options.years / 1000).mean()

# One kernel for the warmings and one for all else. Some eighty jumps cannot place more, and spare
# kernels settle on different few of them in different chains.
fit = jd.fit(data, jd.models.jump_diffusion(sizes=jd.priors.StickBreakingMixture(rungs=1)))
print(fit.summary())
print("\nThe ten likeliest jumps, in thousands of years before 1950:")
print(fit.jump_probability().to_series().nlargest(10).rename(index=abs).sort_index().to_string())
fit.plot().savefig(options.figure, dpi=120)
print(f"\nWrote {options.figure}.")
