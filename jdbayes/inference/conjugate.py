"""Independent draws from a posterior that is known exactly."""

import numpy as np

from jdbayes.inference.diagnostics import Diagnostics
from jdbayes.inference.run import Run
from jdbayes.limits import MOST_VALUES, check_size
from jdbayes.models.chain import MarkovChain
from jdbayes.observations import Transitions
from jdbayes.posterior.points import report_points
from jdbayes.posterior.report import reported
from jdbayes.posterior.target import Space

DRAWS = 4000


def draw_exactly(
    model: MarkovChain, data: Transitions, chains: int, draws: int | None, rng: np.random.Generator
) -> Run:
    space = Space.non_centred(model, model.measure(data))
    shape = chains, draws or -(-DRAWS // chains)
    count, points = shape[0] * shape[1], report_points(data, space.frame)
    check_size("The numbers kept", 2 * count * space.size, MOST_VALUES, "Ask for fewer draws.")
    theta = model.posterior(data, count, rng).reshape(*shape, -1)
    stats, diagnostics = {"diverging": np.zeros(shape, bool)}, Diagnostics(1.0, count, 0, count)
    report, described = reported(space, theta, points), "independent draws of the exact posterior"
    return Run(data, space, theta, stats, points, report, diagnostics, described, "")
