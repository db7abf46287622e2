import os

import jax
import matplotlib
import numpy as np
import pandas as pd
import pytest

import jdbayes as jd
from benchmarks.cases import CASES

matplotlib.use("Agg")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a fit go to one worker."""
    for item in items:
        shared = "well_fit" in item.fixturenames
        item.add_marker(pytest.mark.xdist_group("well" if shared else item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def _shared_compilations(tmp_path_factory):
    """The workers of one run compile many of the same programs."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    jax.config.update("jax_compilation_cache_dir", str(folder / "compiled"))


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
