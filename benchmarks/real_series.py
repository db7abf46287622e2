"""Public series, read from a folder that holds their files. The docs list their sources."""

from pathlib import Path

import numpy as np
import pandas as pd

_DATED = {"index_col": 0, "parse_dates": True}


def _by_age(table):
    """Ages run backwards, so time is minus the age."""
    return table.set_axis(-table.index).iloc[::-1]


def _ngrip(folder):
    return _by_age(pd.read_csv(folder / "NGRIP_10yr.csv", comment="#", index_col="Age_BP"))


def _electricity(folder):
    options = {"sep": ";", "decimal": ",", "index_col": "HourUTC", "parse_dates": True}
    return pd.read_csv(folder / "Elspotprices_DK2.csv", **options)["SpotPriceEUR"].sort_index()


def _fish(folder):
    return pd.read_csv(folder / "fish_polarisation.csv", header=None, names=["mx", "my"])


READERS = {
    "d18O": lambda f: _ngrip(f)["d18O"],
    "calcium": lambda f: _ngrip(f)["Ca"],
    "gisp2": lambda f: _by_age(
        pd.read_csv(f / "GISP2_d18O.csv", index_col="Age [yr BP]")["d18O [permil]"]
    ),
    "tbills": lambda f: pd.read_csv(f / "DTB3.csv", na_values=".", **_DATED)["DTB3"],
    "vix": lambda f: pd.read_csv(f / "vix-daily.csv", **_DATED)["CLOSE"],
    "gas": lambda f: pd.read_csv(f / "henry-hub-daily.csv", **_DATED)["Price"],
    "electricity": _electricity,
    "river": lambda f: pd.read_csv(f / "ChoptankRiverFlow.txt", sep="\t", **_DATED)["Qdaily"],
    "fish_mx": lambda f: _fish(f)["mx"],
    "geyser": lambda f: pd.read_csv(f / "geyser.csv", index_col=0)["waiting"],
    "ngrip": lambda f: _ngrip(f).assign(Ca=lambda table: np.log(table.Ca))[["d18O", "Ca"]],
    "fish": _fish,
}
POSITIVE = ("calcium", "vix", "gas", "river")
SCALAR = [*list(READERS)[:-2], *(f"log_{name}" for name in POSITIVE)]


def load(folder, name):
    series = READERS[name.removeprefix("log_")](Path(folder))
    return np.log(series) if name.startswith("log_") else series
