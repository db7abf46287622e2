"""Fit a two-dimensional jump diffusion to the NGRIP ice core's d18O and log calcium.

The data are not bundled. They are NGRIP_10yr.csv of Erhardt et al. (2019), Climate of the Past 15,
811, published at https://doi.org/10.5281/zenodo.2645175 and in the data folder of
https://github.com/terhardt/DO-progression. d18O: NGRIP members (2004), Gkinis et al. (2014).

The values are ten-year means with measurement noise, which this model reads as a fast pull and a
large sigma, most of all in d18O.
"""

import argparse

import numpy as np
import pandas as pd

import jdbayes as jd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", help="NGRIP_10yr.csv")
parser.add_argument("--figure", default="ngrip.png", help="where to write the figure")
options = parser.parse_args()

core = pd.read_csv(options.path, comment="#", index_col="Age_BP").iloc[::-1]
data = pd.DataFrame({"d18O": core["d18O"], "log Ca": np.log(core["Ca"])})
data.index = -data.index / 1000  # ages run backwards; time is in thousands of years

fit = jd.fit(data)
print(fit.summary())
print("\nThe ten likeliest jumps, in thousands of years before 1950:")
print(fit.jump_probability().to_series().nlargest(10).rename(index=abs).sort_index().to_string())
fit.plot().savefig(options.figure, dpi=120)
print(f"\nWrote {options.figure}.")
