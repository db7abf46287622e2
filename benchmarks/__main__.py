"""Every benchmark behind docs/benchmarks.md, each in a new process. The whole takes many hours."""

import argparse
import platform
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import jax

from benchmarks.real_series import SCALAR
from jdbayes.batching import cores

# Each command, and what the quick mode adds to it; or None, to leave it out there.
COMMANDS = {
    "-m benchmarks.speed": "--seeds 3002",
    **{f"-m benchmarks.speed --long {n}": None for n in (10**6, 10**7)},
    "-m benchmarks.speed --skeleton --draws 1500": None,
    "-m benchmarks.memory": None,
    "-m benchmarks.sweep": "ornstein_uhlenbeck --n 500",
    "-m benchmarks.sweep --n 100000": None,
    "-m benchmarks.density": None,
    "-m benchmarks.calibration": "grid euler --replicates 50",
    **{f"-m benchmarks.calibration grid --seed {seed}": None for seed in (1, 2)},
    "-m benchmarks.recovery --seeds 4 --first-seed 9200": "kinked --seeds 1",
    "-m benchmarks.recovery ou double_well state_dependent no_jumps spikes --first-seed 9000": None,
    "-m benchmarks.recovery ou double_well --seeds 4 --forecasts": None,
    **{
        f"-m benchmarks.recovery double_well --seeds 4 --first-seed 9500 --seen {seen!r}": None
        for seen in ("even", "rounded", "missing", "exponential gaps")
    },
    "-m benchmarks.libraries": "--estimators jdbayes kramersmoyal --sizes 1000 --seeds 1",
    **{f"-m benchmarks.agreement {name}": None for name in ("double_well --n 1000", "henry_hub")},
    **{f"-m benchmarks.dimensions rotating{d}": None for d in (2, 3, 5)},
    "-m benchmarks.dimensions rotating2 --seeds 7103": None,
    **{f"-m benchmarks.scaling rotating2 {n}": None for n in (5000, 50_000)},
    "-m benchmarks.markov convergence": "--sizes 300",
    "-m benchmarks.markov lags": "--seeds 1",
    "-m benchmarks.markov speed": None,
    "models/consistency.py wavelets --sizes 100 1000 10000": None,
    "models/consistency.py --draws 100 --chains 2": None,
    "models/markov_consistency.py": None,
}
WITH_DATA = [
    *(f"-m benchmarks.real {{folder}} {name}" for name in [*SCALAR, "ngrip"]),
    "-m benchmarks.scores {folder} --draws 30",
    "-m benchmarks.markov geyser --geyser {folder}/geyser.csv",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a few of them, small, in minutes")
parser.add_argument("--data", type=Path, help="the folder of the real series, to include those")
options = parser.parse_args()
commands = list(COMMANDS)
if options.quick:
    commands = [f"{own} {added}" for own, added in COMMANDS.items() if added is not None]
elif options.data:
    commands += [own.format(folder=shlex.quote(str(options.data.resolve()))) for own in WITH_DATA]

print(platform.platform(), f"{cores()} cores", jax.devices()[0].device_kind, sep="; ")
print(
    f"Python {platform.python_version()}",
    *(f"{n} {version(n)}" for n in ("jdbayes", "jax", "numpyro")),
    sep="; ",
)
failed = []
for command in commands:
    print(f"\n## python {command}", flush=True)
    if subprocess.run(
        [sys.executable, *shlex.split(command)], cwd=Path(__file__).parents[1]
    ).returncode:
        failed.append(command)
sys.exit(f"Failed: {failed}" if failed else 0)
