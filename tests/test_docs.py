"""The code in the README and the docs runs, on shorter series and with few draws.

A model that compiles sooner stands in for the default one, which other tests fit.
"""

from functools import partial

import numpyro.infer
import pytest

import jdbayes as jd
from tests.helpers import ROOT, run_page

PAGES = [
    page.relative_to(ROOT)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text() and page.stem != "dimensions"  # test_vector_fit runs that
]


@pytest.mark.filterwarnings(
    "ignore::jdbayes.ConvergenceWarning", "ignore:Estimated shape", "ignore:These series"
)
@pytest.mark.parametrize("page", PAGES, ids=str)
def test_the_code_on_a_page_runs(page, well_series, monkeypatch, tmp_path):
    fit, mcmc, prices = jd.fit, numpyro.infer.MCMC, jd.datasets.henry_hub()["2010":"2012"]
    quick = {"chains": 2, "draws": 20}
    monkeypatch.setattr(jd.models, "jump_diffusion", jd.models.ou_jumps)
    monkeypatch.setattr(
        jd,
        "fit",
        lambda data, model=None, **k: fit(data, model or jd.models.ou_jumps(), **k | quick),
    )
    monkeypatch.setattr("jdbayes.many.fit", jd.fit)
    monkeypatch.setattr(jd.datasets, "henry_hub", lambda: prices)
    monkeypatch.setattr(
        numpyro.infer, "MCMC", lambda k, **_: mcmc(k, num_warmup=20, num_samples=20)
    )
    start = {"init_strategy": numpyro.infer.init_to_feasible, "step_size": 0.1}
    brief = partial(numpyro.infer.NUTS, **start, adapt_step_size=False, max_tree_depth=3)
    monkeypatch.setattr(numpyro.infer, "NUTS", brief)
    monkeypatch.chdir(tmp_path)
    defined = run_page(page, data=well_series)
    assert page.stem in ("theory", "unit") or defined["fit"].diagnostics.draws >= 20
    assert page.stem != "models" or defined["evidence"].has_jumps
