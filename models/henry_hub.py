"""Fit the default jump diffusion to log Henry Hub gas prices, print it and draw it."""

import argparse

import numpy as np

import jdbayes as jd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--likelihood", choices=["auto", "grid", "skeleton"], default="auto")
parser.add_argument("--figure", default="henry_hub.png", help="where to write the figure")
options = parser.parse_args()

log_price = np.log(jd.datasets.henry_hub()).rename("log Henry Hub price")
fit = jd.fit(log_price, likelihood=options.likelihood)
print(fit.summary())
fit.plot().savefig(options.figure, dpi=120)
print(f"\nWrote {options.figure}. Data: US Energy Information Administration.")
