"""The uniform wavelet prior, the net prior, and the jump function that they can drive."""

import itertools

import jax
import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose, assert_array_equal
from numpyro import handlers
from scipy import interpolate, special, stats

from jdbayes import lattices
from jdbayes.laws.compact import JumpSet
from jdbayes.posterior.net_posterior import NetPosterior
from jdbayes.priors import MonotoneJump, Net, UniformWavelets, daubechies
from jdbayes.priors.bounded import Signature
from jdbayes.priors.net import Member, Nets
from tests.helpers import members

pytestmark = pytest.mark.usefixtures("float64")


def assert_follow(draws, outcomes, chances):
    index = {outcome.tobytes(): i for i, outcome in enumerate(outcomes)}
    counts = np.bincount([index[draw.tobytes()] for draw in draws], minlength=len(outcomes))
    common = chances * len(draws) > 5
    pooled = [np.append(v[common], v[~common].sum() + 1e-9) for v in (counts, chances * len(draws))]
    assert stats.chisquare(*pooled).pvalue > 1e-3


def test_dyadic_values_are_exact():
    assert_allclose(daubechies.dyadic_values("db4", 3)[0, 8], 1.0071699777, atol=1e-10)  # T30
    phi, psi, x = pywt.Wavelet("db4").wavefun(14)
    assert_allclose(daubechies.dyadic_values("db4", 4), [phi[::1024], psi[::1024]], atol=2e-3)
    assert x[-1] == 7
    assert_allclose(
        np.ravel(daubechies.overlaps("db4", 14)), [1.68, 2.037, 5.949, 14.82], rtol=5e-3
    )


@pytest.mark.parametrize("d", [1, 2])
def test_the_series_is_the_sum_of_its_wavelets(d):
    prior = UniformWavelets(levels=2, spacing=1.0, radii=(1.0, 1.0), bound=3.0)
    points = np.random.default_rng(0).uniform(-1, 1, (20, d))

    @jax.jit
    def drawn():
        with handlers.trace() as sites, handlers.seed(rng_seed=0):
            inside = prior.draw("f", Signature(d, 1)).inside
        return jax.vmap(inside)(points)[:, 0], {name: site["value"] for name, site in sites.items()}

    (values, sites), total = jax.device_get(drawn()), 0
    tables, kinds = daubechies.dyadic_values("db4", 12), list(itertools.product((0, 1), repeat=d))
    terms = [(0, kinds[0], sites["f_scaling"])]
    terms += [
        (j, *pair) for j in (0, 1) for pair in zip(kinds[1:], sites[f"f_level_{j}"], strict=True)
    ]
    for j, kind, normals in terms:
        for k in np.ndindex(normals.shape[:-1]):
            at = 2**j * points - (np.array(k) - 2**j - 6)
            factors = [
                np.interp(at[:, i], np.arange(7 * 4096 + 1) / 4096, tables[kind[i]])
                for i in range(d)
            ]
            total += (
                3
                * (2 * special.ndtr(normals[k][0]) - 1)
                * 2 ** (-j * (d + 2))
                * np.prod(factors, 0)
            )
    assert_allclose(values, total, atol=1e-3)


def test_a_series_too_large_to_hold_whole_keeps_its_pairs():
    corners = np.array(list(itertools.product((-0.4, 1.1), repeat=3)))

    @jax.jit
    def drawn():
        inside = handlers.seed(UniformWavelets().draw, 0)("f", Signature(3, 3)).inside
        return jax.vmap(inside)(corners).reshape(2, 2, 2, 3)

    in_pair = np.diff(np.diff(drawn(), axis=0), axis=2)
    assert np.abs(in_pair).min() > 1e-3
    assert_allclose(np.diff(in_pair, axis=1), 0, atol=1e-10)


SMALL_NET = Net(radii=(1, 2), levels=(0,), bound=6)


@pytest.mark.parametrize(
    ("prior", "d"),
    [*itertools.product([UniformWavelets(), SMALL_NET], [1, 2]), (UniformWavelets(), 4)],
)
def test_every_draw_is_within_its_constants_and_points_inward(prior, d):
    rng, (bound, slope, radius) = np.random.default_rng(d), prior.constants(Signature(d, d))
    x = rng.normal(size=(2, 500, d)) * [[[3]], [[1e-3]]]
    far = stats.uniform_direction(d + 1).rvs(50, rng)[:, :d]
    far *= 2.001 * (radius + bound / prior.pull) / np.linalg.norm(far, axis=1, keepdims=True)

    def at(key):
        drift = jax.vmap(handlers.seed(prior.drift, key)("drift", d))
        return drift(x[0] + x[1]) - drift(x[0]), drift(far)

    rise, outside = jax.jit(lambda keys: jax.lax.map(at, keys))(
        jax.random.split(jax.random.key(0), 6)
    )
    slopes = np.linalg.norm(rise, axis=-1) / np.linalg.norm(x[1], axis=-1)
    assert prior.pull < slopes.max() <= np.hypot(slope, prior.pull)
    assert ((outside * far).sum(-1) <= -prior.pull / 2 * (far**2).sum(-1)).all()


def test_net_sizes():
    assert_allclose(np.exp(lattices.log_count(7, 2)), 1931)  # T29


@pytest.mark.parametrize(("shape", "top", "count"), [((4,), 2, 3000), ((2, 2), 1, 300)])
def test_draws_from_a_net_are_uniform(shape, top, count):
    rng, everyone = np.random.default_rng(0), members(shape, top)
    draws = [lattices.uniform_draw(shape, top, rng) for _ in range(count)]
    assert_follow(draws, everyone, np.full(len(everyone), 1 / len(everyone)))


def regression(d, **options):
    rng, nets = np.random.default_rng(1), Nets(Net(pull=0.5, **options), Signature(d, 1))
    points = rng.normal(size=(12, d))
    values = rng.normal(-points[:, :1], 1.0)
    name = "drift_member" if d == 1 else "mean_member"
    return NetPosterior(name, nets, points, values, rng.uniform(0.5, 1.5, 12))


def brute_force(posterior, mesh):
    everyone, near = members(mesh.shape, mesh.top), posterior.points.clip(-mesh.radius, mesh.radius)
    axes = [np.linspace(-mesh.radius, mesh.radius, size) for size in mesh.shape]
    curves = interpolate.interpn(axes, mesh.unit * np.moveaxis(everyone, 0, -1), near)
    missed = posterior.values - curves + posterior.pull * (posterior.points - near)[:, :1]
    return everyone, -posterior.precision @ missed**2 / 2 - np.log(len(everyone))


def test_the_recursion_equals_enumeration_over_members_and_meshes():
    posterior = regression(1, lipschitz=2.0, bound=1.0, radii=(1, 2), levels=(0, 1))
    nets, rng = posterior.nets, np.random.default_rng(0)
    every = [brute_force(posterior, mesh) for mesh in nets.meshes]
    assert_allclose(posterior.log_evidence(), [special.logsumexp(logs) for _, logs in every])
    stored = [np.r_[m[:2], v] for m, (own, _) in zip(nets.meshes, every, strict=True) for v in own]
    draws = [posterior.moved(None, rng) for _ in range(1500)]
    chances = special.softmax(np.concatenate([logs for _, logs in every]))
    assert_follow([np.r_[mesh[:2], values[0]] for mesh, values in draws], stored, chances)
    for member in draws[:20]:
        assert_array_equal(nets.member(nets.stored(member)).values, member.values)


def test_gibbs_in_the_plane_equals_enumeration():
    posterior = regression(2, lipschitz=1.0, bound=1.0, radii=(1,), levels=(0,))
    mesh, rng = posterior.nets.finest, np.random.default_rng(0)
    (everyone, logs), draws = brute_force(posterior, mesh), [Member(mesh, np.zeros((1, 3, 3), int))]
    for _ in range(1500):
        draws.append(posterior.moved(draws[-1], rng))
    values = np.array([draw.values[0] for draw in draws[::2]])
    exact = np.tensordot(special.softmax(logs), everyone, 1)
    assert (np.abs(values.mean(0) - exact) < 4.5 * stats.sem(values)).all()


def test_a_monotone_jump_maps_the_marks_onto_themselves():
    prior, support, z = MonotoneJump(), JumpSet(0.5, 4.0, 1), np.linspace(-4, 4, 161)[:, None]

    def images(x):
        return jax.vmap(handlers.seed(prior, 0)("jump", support), (None, 0))(x, z)[:, 0]

    values = np.asarray(jax.jit(jax.vmap(images))(np.array([[-2.0], [3.0]])))
    bound, slopes = prior.exponent.constants(prior.signature(support)).bound, np.diff(values) / 0.05
    assert_allclose(values[:, [0, 70, 90, 160]], [[-4, -0.5, 0.5, 4]] * 2, atol=1e-12)
    assert (np.abs(np.log(slopes)) < 2 * bound).all()
    assert np.abs(values[0] - values[1]).max() > 0.02
