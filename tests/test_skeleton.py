"""The skeleton's weights and moves, against answers that share no code with them."""

from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jdbayes as jd
from benchmarks.cases import CASES
from jdbayes.compiled_code import compiled
from jdbayes.dynamics import Dynamics, Scaled
from jdbayes.inference.diagnostics import Diagnostics
from jdbayes.inference.imputation import Imputation, stuck_intervals
from jdbayes.inference.nuts import nuts_step
from jdbayes.inference.shadows import path_or_shadow, with_shadows
from jdbayes.inference.skeleton_moves import sweep_all, sweep_hard
from jdbayes.inference.tuning import Tuning
from jdbayes.laws import NormalMixture
from jdbayes.likelihoods import bridge as bridges
from jdbayes.likelihoods import path_sets
from jdbayes.likelihoods.importance import RandomPaths
from jdbayes.likelihoods.skeleton import ImputedSkeleton
from jdbayes.likelihoods.survey import survey
from jdbayes.observations import read
from jdbayes.posterior.target import Space, Target
from jdbayes.priors.vector_frame import measure_vectors
from jdbayes.process import Known

pytestmark = pytest.mark.usefixtures("float64")
NOTHING = np.zeros((1, 0))


@pytest.mark.parametrize(
    ("name", "x", "y"),
    [
        ("double_well", [0.2, 1.0, 1.0, 2.6, -1.0], [0.4, 1.7, 2.2, 1.5, 2.0]),  # last: two jumps
        ("state_dependent", [0.0, -0.5, -0.5, 3.0], [0.5, 1.4, -0.9, 2.0]),
    ],
)
def test_weights_average_to_the_density(name, x, y):
    case, x, y = CASES[name], np.array(x), np.array(y)
    source = Known(case.process())
    seen = survey(source, NOTHING[0], x[:, None], y[:, None], case.dt)
    paths = RandomPaths(seen, np.full(len(x), 12), 4000, np.random.default_rng(0))
    estimate = paths.estimate(source, NOTHING)
    assert estimate.error.max() < 0.06
    assert (np.abs(estimate.whole - case.logpdf(x, y)) < 4 * estimate.error + 0.02).all()


def test_paths_follow_a_sigma_that_varies():
    """Brownian motion in hyperbolic space, whose heat kernel is known."""
    dt, x = 0.1, np.tile([0.0, 0.0, 1.0], (3, 1))
    y = np.array([[0.1, 0.0, 1.1], [0.3, -0.3, 0.7], [0.0, 0.5, 1.6]])
    source = Known(jd.Process(lambda x: jnp.array([0, 0, -x[2] / 2]), lambda x: x[2]))
    seen = survey(source, NOTHING[0], x, y, dt)
    paths = RandomPaths(seen, np.full(3, 32), 1000, np.random.default_rng(0))
    estimate, far = (
        paths.estimate(source, NOTHING),
        np.arccosh(1 + ((y - x) ** 2).sum(1) / 2 / y[:, 2]),
    )
    exact = np.log(far / np.sinh(far) / (2 * np.pi * dt * y[:, 2] ** 2) ** 1.5)
    exact -= dt / 2 + far**2 / (2 * dt)
    assert estimate.error.max() < 0.02
    assert (np.abs(estimate.whole - exact) < 4 * estimate.error + 0.01).all()


@jax.tree_util.register_static
class Pulled:
    def dynamics(self, theta):
        return Dynamics(lambda x: -theta[0] * x, 1.0)


def test_few_paths_give_the_slope_of_many_intervals_without_bias():
    rng, pull = np.random.default_rng(0), np.array([4.0])
    x, y = rng.normal(0, 0.35, (2, 4000, 1))
    paths = RandomPaths(survey(Pulled(), pull, x, y, 1.0), np.full(4000, 24), 12, rng)

    def exact(pull):
        return stats.norm.logpdf(y, np.exp(-pull) * x, np.sqrt(-np.expm1(-2 * pull) / 2 / pull))

    slope = (exact(4.001) - exact(3.999)).mean() / 0.002
    # The plain logs of the estimates would be off by 0.015.
    assert paths.slope(Pulled(), pull, np.full(4000, 1 / 4000)) == pytest.approx(slope, abs=0.005)


@pytest.fixture(scope="module")
def stiff(well):
    """A jump into the wall that relaxes looks like a large diffusive move."""
    ends, source = (
        np.array([[1.0, 1.6], [1.0, 1.8], [0.0, 1.1], [-1.2, -1.7]]),
        Known(well.process()),
    )
    with jax.enable_x64(True):
        seen = survey(source, NOTHING[0], *np.repeat(ends, 250, axis=0).T[..., None], well.dt)
    return ends, source, ImputedSkeleton.build(None, seen, np.full(1000, 8))


def test_moves_find_the_chance_of_a_jump_in_stiff_intervals(well, stiff):
    ends, source, likelihood = stiff
    imputation, jumped = Imputation(source, likelihood, [np.random.default_rng(0)]), []
    for _ in range(120):
        before = imputation.flags.copy()
        imputation.sweep(NOTHING)
        jumped.append((imputation.flags > before)[0, :1000])
    by_copy = np.mean(jumped[60:], axis=0).reshape(len(ends), -1)
    quiet = replace(well, rate=lambda x, xp: 0.0).logpdf(*ends.T) - 0.4 * well.dt
    exact = -np.expm1(quiet - well.logpdf(*ends.T))
    assert (np.abs(by_copy.mean(1) - exact) < 4 * stats.sem(by_copy, axis=1) + 0.01).all()
    assert stuck_intervals([imputation]) == 0


@pytest.mark.slow
def test_chains_in_step_and_short_of_room_make_the_same_skeletons(stiff):
    _, source, likelihood = stiff
    cramped = replace(likelihood, hard=replace(likelihood.hard, capacity=16), capacity=16)
    both = Imputation(source, cramped, np.random.default_rng(0).spawn(2))
    alone = Imputation(source, likelihood, np.random.default_rng(0).spawn(2)[1:])
    for _ in range(3):
        every, bridge = both.sweep(np.zeros((2, 0))), alone.sweep(NOTHING)
    assert_array_equal(every.jumps[1], bridge.jumps[0])
    assert_allclose(every.log_density[1], bridge.log_density[0], atol=1e-8)


def test_long_paths_weigh_the_same_in_blocks(stiff, monkeypatch):
    _, source, likelihood = stiff
    bridge = likelihood.paths.bridge_for(likelihood.start())

    def weights_and_slopes():
        def total(base):
            own = bridge._replace(base=base)
            each = bridges.log_weights(source.dynamics(NOTHING[0]), likelihood.paths.layout, own)
            return each.sum(), each

        return jax.jit(jax.grad(total, has_aux=True))(bridge.base)

    whole = weights_and_slopes()
    monkeypatch.setattr(bridges, "MOST_AT_ONCE", 0)
    monkeypatch.setattr(bridges, "BLOCK", 1000)
    jax.tree.map(partial(assert_allclose, atol=1e-9), weights_and_slopes(), whole)


def test_stuck_intervals_spoil_the_verdict():
    def chain(moves, flags):
        counts = {"moves": np.array([moves]), "flags": np.array([flags])}
        return SimpleNamespace(sweeps=100, split=np.array([True, True, True, False]), **counts)

    stuck = stuck_intervals(
        [chain([50, 1, 50, 0], [40, 0, 100, 0]), chain([50, 50, 50, 0], [60, 0, 200, 0])]
    )
    assert stuck == 2
    assert Diagnostics(1.0, 1000, 0, 1000, stuck).problems == ["2 imputed intervals are stuck"]


DT, SUBSTEPS = 0.3, 4
TURN = np.array([[0.0, -1.0], [1.0, 0.0]])


def coefficients(u, xp):
    """From standard normals: pull, noise, rate, and the mean and sds of the jumps."""
    sigma = xp.array([[0.6 * xp.exp(0.3 * u[1]), 0.0], [0.2 * u[2], 0.5]])
    mean, sds = xp.array([1.5 + 0.4 * u[4], -1.0]), xp.array([0.25 * xp.exp(0.5 * u[5]), 0.1])
    return TURN - xp.exp(0.4 * u[0]) * xp.eye(2), sigma, xp.exp(0.5 * u[3]), mean, sds


@dataclass(frozen=True)
class Spiral:
    def prior(self, frame):
        pull, sigma, rate, mean, sds = coefficients(
            numpyro.sample("u", dist.Normal(np.zeros(6))), jnp
        )
        law = NormalMixture(jnp.ones(1), mean[None], jnp.diag(sds**2)[None])
        return Dynamics(
            lambda x: pull @ x, Scaled(sigma, lambda x: 1.0), rate, Scaled(law, lambda x: 1.0)
        )


def simulate(u, x, rng, steps=200):
    """End points for each row of u, and in how many of the sub-steps there were jumps."""
    pull, sigma, rate, mean, sds = map(
        np.array, zip(*(coefficients(row, np) for row in u), strict=True)
    )
    y, h = x + np.zeros((len(u), 1, 1)), DT / steps
    counts = rng.poisson(h * rate[:, None], (steps, *y.shape[:2]))
    for count in counts[..., None]:
        shock, size = rng.standard_normal((2, *y.shape))
        y = y + h * y @ pull.mT + np.sqrt(h) * shock @ sigma.mT
        y += count * mean[:, None] + np.sqrt(count) * sds[:, None] * size
    return y, counts.reshape(SUBSTEPS, -1, *y.shape[:2]).any(1).sum((0, 2))


def test_the_sampler_keeps_the_joint_distribution(monkeypatch):
    """Geweke's test. Simulating data and sampling given them, in turn, must preserve the prior."""
    monkeypatch.setattr(path_sets, "padded", lambda layout: layout.padded(6, 28))
    rng, replicates = np.random.default_rng(0), 600
    x, u = rng.normal(size=(5, 2)), rng.standard_normal((replicates, 6))
    space = Space.non_centred(Spiral(), measure_vectors(read(rng.normal(size=(50, 2)))))
    plain = replace(space.whitening, loc={"u": np.zeros(6)}, scale={"u": np.ones(6)})
    space = replace(space, whitening=plain)
    seen = survey(space, np.zeros(6), x, x + 0.7, DT)._replace(roughness=np.full(5, 9.0))
    shared = ImputedSkeleton.build(
        None, seen._replace(jump_probability=np.full(5, 0.3)), np.full(5, SUBSTEPS)
    )

    def transition(u, y, key):
        def ending_at_y(paths):
            layout = paths.layout._replace(y=jnp.asarray(paths.layout.y).at[:5].set(y))
            return replace(paths, layout=layout, capacity=5 * SUBSTEPS)

        sets = {name: ending_at_y(getattr(shared, name)) for name in ("paths", "hard", "doubtful")}
        ends = jnp.concatenate([sets["paths"].layout.y, sets["doubtful"].layout.y])
        own = replace(shared, **sets, layout=shared.layout._replace(y=ends), capacity=5 * SUBSTEPS)
        own, dynamics = jax.tree.map(jnp.asarray, own), space.dynamics(u)
        keys = jax.random.split(key, 27)

        def sweep(now, key):
            for move, part in zip((sweep_hard, sweep_all), jax.random.split(key), strict=True):
                now = move(own, dynamics, now, part).skeletons
            return now, None

        now = jax.lax.scan(sweep, own.start(), keys[3:])[0]
        target = Target(space, own).given(bridge := with_shadows(own, now, keys[1]))
        state = (
            u,
            *jax.value_and_grad(target.potential)(u),
            jnp.array(0.3),
            jax.random.key_data(keys[0]),
        )
        moved = nuts_step.__wrapped__(
            target,
            Tuning.of(np.eye(6), np.linspace(0, 1, 6))._replace(deepest=4),
            None,
            *(s[None] for s in state),
        )
        now = path_or_shadow(own, space.dynamics(moved[0][0]), now, bridge, keys[2])
        return moved[0][0], now.jumps.sum()

    advance, surplus, first = compiled(jax.vmap(transition)), [], u
    for key in jax.random.split(jax.random.key(0), 4):
        y, true_count = simulate(u, x, rng)
        u, count = jax.device_get(advance(u, y, jax.random.split(key, replicates)))
        surplus.append(count - true_count)

    assert np.mean(u * first) < 0.5
    assert min(stats.kstest(column, "norm").pvalue for column in u.T) > 1e-3 / 6
    assert abs(np.mean(surplus)) < 4 * stats.sem(np.ravel(surplus))
    # The new parameters must relate to the data as parameters that made such data would.
    fresh = rng.standard_normal((20 * replicates, 6))

    def products(u, y):
        summaries = np.column_stack([(y - x).mean(1), np.log(np.abs(y - x)).mean(1)])
        return (u[..., None] * (summaries - summaries.mean(0))[:, None]).reshape(len(u), -1)

    found = stats.ttest_ind(
        products(u, y), products(fresh, simulate(fresh, x, rng)[0]), equal_var=False
    )
    assert np.abs(found.statistic).max() < 4
