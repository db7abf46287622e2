"""The jump-diffusion theorem at work: posterior mass outside a weak neighbourhood, against n.

It falls to zero for the paper's priors, and not under a wrong likelihood or a prior that excludes
the truth. Each study takes minutes.
"""

import argparse

import numpy as np
import numpyro.distributions as dist

import jdbayes as jd
from jdbayes.models import unit_jump_diffusion
from jdbayes.priors import Net, TruncatedStickBreaking, UniformWavelets

RADIUS, DT = 0.02, 0.5
# Truths within the priors' support: the paper's inward tail, and marks in its compact set.
LINE = jd.Process(lambda x: -x, 1.0, 0.4, dist.TruncatedNormal(2.0, 0.5, low=0.5, high=4.0))
TURN = np.array([[-1.0, 0.5], [-0.5, -1.0]])
PLANE = jd.Process(lambda x: TURN @ x, 1.0, 0.1, dist.Normal(np.array([2.2, 0.0]), 0.35))
FEW = TruncatedStickBreaking(atoms=2)
SMOOTH = {"drift": UniformWavelets(levels=2, smoothness=4.0, family="db6"), "sizes": FEW}
SIZES = (100, 1000, 10_000, 100_000, 1_000_000)
STUDIES = {
    "wavelets": (LINE, unit_jump_diffusion(**SMOOTH), SIZES),
    "euler": (LINE, jd.theory.one_euler_step(unit_jump_diffusion(**SMOOTH)), SIZES),
    "excluded": (LINE, unit_jump_diffusion(**SMOOTH, most_rate=0.2), SIZES),
    "net": (LINE, unit_jump_diffusion(sizes=FEW, drift=Net(lipschitz=2.0)), (100, 1000, 5000)),
    "plane": (
        PLANE,
        unit_jump_diffusion(
            sizes=FEW, drift=UniformWavelets(spacing=4.0, radii=(3.5, 4.0), bound=20.0)
        ),
        (100, 2000, 20_000),
    ),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("studies", nargs="*", default=list(STUDIES), help=", ".join(STUDIES))
parser.add_argument("--draws", type=int, help="for each chain; by default, until converged")
parser.add_argument("--chains", type=int, default=4)
parser.add_argument("--sizes", type=int, nargs="+")
parser.add_argument("--refine", action="store_true", help="as jd.fit does; it can take hours")
options = parser.parse_args()
for name in options.studies:
    truth, model, sizes = STUDIES[name]
    sampling = {"draws": options.draws, "chains": options.chains, "refine": options.refine}
    table = jd.theory.consistency_study(
        truth, model, options.sizes or sizes, RADIUS, dt=DT, **sampling
    )
    print(f"{name}: mass further than {RADIUS} from the truth\n{table.round(4)}\n", flush=True)
