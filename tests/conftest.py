import jax
import matplotlib
import numpy as np
import pandas as pd
import pytest

import jdbayes as jd
from benchmarks.cases import CASES

matplotlib.use("Agg")


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def well():
    return CASES["double_well"]


@pytest.fixture(scope="session")
def well_series(well):
    (path,) = well.simulate(2000, seed=11, length=2000, substeps=64)
    return pd.Series(path, well.dt * np.arange(len(path)), name="<b>level</b> in $ and $")


@pytest.fixture(scope="session")
def well_fit(well_series):
    return jd.fit(well_series, progress=False)
