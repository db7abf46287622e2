"""Iterations from exact draws of known posteriors, which they must keep and get about in."""

from dataclasses import dataclass
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jdbayes.inference.groups import Draws
from jdbayes.inference.leapfrog import Point, leapfrog_from
from jdbayes.inference.nuts import nuts_step
from jdbayes.inference.tuning import Tuning

pytestmark = pytest.mark.usefixtures("float64")
CHAINS, SIZE = 8000, 6


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Warped:
    """Standard normals, of which the first is stretched, and bends or narrows the rest."""

    width: float = 1.0
    bend: float = 0.0
    narrowing: float = 0.0
    centre: float = 0.0

    space = SimpleNamespace(unwhiten=lambda z: (z, 0.0))

    def given(self, bridge):
        return self

    def point(self, normals):
        first = normals[:, :1]
        rest = normals[:, 1:] * np.exp(self.narrowing * first) + self.bend * first**2
        return self.centre + np.hstack([self.width * first, rest])

    def normals(self, z):
        first, rest = (z[..., :1] - self.centre) / self.width, z[..., 1:] - self.centre
        rest = (rest - self.bend * first**2) * jnp.exp(-self.narrowing * first)
        return jnp.concatenate([first, rest], -1)

    def potential(self, z):
        normals = self.normals(z)
        return (normals**2).sum() / 2 + (SIZE - 1) * self.narrowing * normals[0]


def iterated(target, tuning, step, count=1):
    """The normals before and after, and the last iteration's statistics."""
    rng = np.random.default_rng(0)
    z = target.point(before := rng.standard_normal((CHAINS, SIZE)))
    state = z, *jax.vmap(jax.value_and_grad(target.potential))(z)
    for _ in range(count):
        keys = rng.integers(2**32, size=(CHAINS, 2), dtype=np.uint32)
        z, _, *rest, stats = nuts_step(target, tuning, None, *state, np.full(CHAINS, step), keys)
        state = z, *rest
    return before, np.asarray(target.normals(z)), Draws(z, z, z, z, stats).named_stats()


def assert_kept(before, after):
    change = np.hstack([after - before, after**2 - before**2])
    assert (np.abs(change.mean(0)) < 4 * change.std(0) / np.sqrt(CHAINS)).all()


def test_steps_of_any_length_are_exact_for_a_normal_of_the_tuned_frequencies_anywhere():
    target, frequency = Warped(width=3.0, centre=40.0), np.r_[1 / 3, np.ones(SIZE - 1)]
    before, _, stats = iterated(target, Tuning.of(np.eye(SIZE), frequency), 1.3)
    np.testing.assert_allclose(stats["acceptance_rate"], 1.0, atol=1e-9)
    z, push, angle = target.point(before)[0], before[1], 1.3 * frequency
    start = Point(0 * z, push, *jax.value_and_grad(target.potential)(z))
    end = leapfrog_from(z, target, np.eye(SIZE), frequency)(1.3, start)
    swung = 40 + (z - 40) * np.cos(angle) + push * np.sin(angle) / frequency
    np.testing.assert_allclose(z + end.v, swung)


@pytest.mark.parametrize(("deepest", "stride"), [(3, 1), (1, 4)])
def test_steps_too_long_for_a_funnels_neck_are_split_there_and_keep_the_posterior(deepest, stride):
    tuning = Tuning.of(np.eye(SIZE))._replace(deepest=np.int64(deepest), stride=np.int64(stride))
    before, after, stats = iterated(Warped(narrowing=0.7), tuning, 0.6, count=12)
    assert_kept(before, after)
    # There a whole step is unstable, by the leapfrog's bound of 2 sds.
    neck = np.exp(0.7 * before[:, 0]) < 0.6 / 2
    assert neck.mean() > 0.03
    assert np.mean(after[neck, 0] != before[neck, 0]) > 0.9
    assert stats["diverging"].mean() < 0.002


def test_a_flight_keeps_the_posterior_and_goes_its_whole_length_along_a_ridge():
    tuning = Tuning.of(np.eye(SIZE), 1.0 * (np.arange(SIZE) > 0))
    tuning = tuning._replace(deepest=np.int64(1), stride=np.int64(20))
    before, after, stats = iterated(Warped(width=1000.0, bend=1.0), tuning, 0.6)
    assert_kept(before, after)
    speeds = 1000 * (after - before)[:, 0] / (0.6 * stats["n_steps"])  # those of free particles
    assert abs(np.mean(speeds**2) - 1) < 4 * np.sqrt(2 / CHAINS)
    assert (stats["n_steps"].min(), stats["n_steps"].max()) == (12, 28)
