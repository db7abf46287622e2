"""Fit the default jump diffusion to log Henry Hub gas prices, print it and draw it."""

import argparse

import jdbayes as jd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--likelihood", choices=["auto", "grid", "skeleton"], default="auto")
parser.add_argument("--figure", default="henry_hub.png", help="where to write the figure")
options = parser.parse_args()

price = jd.datasets.henry_hub().rename("Henry Hub price")
fit = jd.fit(price, transform="log", likelihood=options.likelihood)
print(fit.summary())
fit.plot().savefig(options.figure, dpi=120)
print(f"\nWrote {options.figure}. Data: US Energy Information Administration.")
