"""Fit a two-dimensional jump diffusion to the polarisation of a school of 15 fish.

The data are not bundled. They are from Jhawar et al. (2020), Nature Physics 16, 488, published at
https://zenodo.org/records/3632470. This reads them as in pydaddy/data/fish_data/ectropus.csv of
https://github.com/tee-lab/PyDaddy: two columns, no header, one row every 0.12 s.
"""

import argparse

import numpy as np
import pandas as pd

import jdbayes as jd

RIM = 0.98

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", help="the CSV file")
parser.add_argument("--every", type=int, default=16, help="keep one row in this many")
parser.add_argument("--figure", default="fish_school.png", help="where to write the figure")
options = parser.parse_args()

# From one frame to the next the change is mostly tracking noise, which a Markov model cannot hold.
data = pd.read_csv(options.path, header=None, names=["mx", "my"])
data = data.set_axis(0.12 * data.index).iloc[:: options.every]

# Polarisation lies in the unit disc, and its radial noise dies at the rim. Stretched over the whole
# plane, the noise is nearly round.
length = np.hypot(data.mx, data.my)
stretched = data.mul(np.arctanh(RIM * length) / length, axis=0).add_prefix("stretched ")

# No heading is special, so one kernel about the origin serves.
sizes = jd.priors.StickBreakingMixture(rungs=1)
fit = jd.fit(stretched, jd.models.jump_diffusion(sizes=sizes, rate="constant"))
print(fit.summary())
print("\nIn the stretched plane, by how well the school is aligned, averaged over its heading:")
heading = np.linspace(0, 2 * np.pi, 12, endpoint=False)
outward = np.column_stack([np.cos(heading), np.sin(heading)])
for alignment in (0.2, 0.5, 0.8, 0.95):
    ring = np.arctanh(RIM * alignment) * outward
    pull = (fit.drift(ring).values * outward).sum(-1).mean(-1)
    noise = np.sqrt((fit.sigma(ring).values ** 2).sum((-1, -2)).mean(-1) / 2)
    print(
        f"{alignment:.2f}: outward drift {pull.mean():+.3f} ± {pull.std():.3f}, "
        f"noise {noise.mean():.3f} ± {noise.std():.3f}"
    )
fit.plot().savefig(options.figure, dpi=120)
print(f"\nWrote {options.figure}.")
