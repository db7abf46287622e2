"""Real series that ship with the package."""

from pathlib import Path

import pandas as pd


def henry_hub() -> pd.Series:
    """The Henry Hub natural gas spot price in USD per MMBtu, by trading day, 1997 to August 2026.

    Source: US Energy Information Administration, series RNGWHHD (public domain),
    http://www.eia.gov/dnav/ng/hist_xls/RNGWHHDd.xls, as collected at
    https://github.com/datasets/natural-gas. One price is missing.
    """
    path = Path(__file__).with_name("henry-hub-daily.csv")
    return pd.read_csv(path, index_col=0, parse_dates=True)["Price"]
