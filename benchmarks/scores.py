"""Log score per transition on every fourth block of a series, beside classical predictors."""

import argparse

import numpy as np

import jdbayes as jd
from benchmarks.peers import PEERS, Steps
from benchmarks.real_series import SCALAR, load
from jdbayes.observations import read_like

BLOCK = 100

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="where the files are")
parser.add_argument("series", nargs="*", default=[name for name in SCALAR if name != "geyser"])
parser.add_argument("--draws", type=int, help="of each chain; by default, until converged")
options = parser.parse_args()


def as_steps(fitted, paths, unit):
    """As observed: the peers know nothing of stale values."""
    data = read_like(fitted, paths, None, None)
    tick = data.recordings[0].at("tick", data.y)
    return Steps(data.x / unit, data.y / unit, data.gaps / fitted.dt, tick / unit)


def with_error(values):
    """The standard error takes blocks as independent, which their transitions are not."""
    sums = np.bincount(np.arange(len(values)) // (BLOCK - 1), values - values.mean())
    return f"{values.mean():+.3f} ± {np.sqrt(len(sums) * sums.var(ddof=1)) / len(values):.3f}"


print("| Series | jdbayes |", " | ".join(f"Lead over {name}" for name in PEERS), "|")
for name in options.series:
    series = load(options.folder, name).dropna()
    cuts = np.arange(0, len(series), 4 * BLOCK)
    train = [series.iloc[cut : cut + 3 * BLOCK] for cut in cuts]
    test = [series.iloc[cut + 3 * BLOCK : cut + 4 * BLOCK] for cut in cuts]
    test = [block for block in test if len(block)]
    fit, unit = jd.fit(train, draws=options.draws, progress=False), series.std()
    ours = fit.score(test).to_numpy()
    known, new = (as_steps(fit.transitions, paths, unit) for paths in (train, test))
    leads = [ours - peer(known)(new) + np.log(unit) for peer in PEERS.values()]
    print(f"| `{name}` |", " | ".join(map(with_error, [ours, *leads])), "|", flush=True)
