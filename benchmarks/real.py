"""One default fit of a real series, as the first call of a process, and what `check` finds."""

import argparse
import time

import jdbayes as jd
from benchmarks.real_series import READERS, SCALAR, load

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="where the files are")
parser.add_argument("series", choices=dict.fromkeys([*SCALAR, *READERS]))
options = parser.parse_args()

data, began = load(options.folder, options.series), time.perf_counter()
fit = jd.fit(data, progress=False)
seconds = time.perf_counter() - began
print(f"{options.series}: {seconds:.0f} s; {fit.idata.attrs['likelihood']}; {fit.diagnostics}")
print(f"shift {fit.diagnostics.shift.estimate:.2f} sd\n{fit.check()}")
