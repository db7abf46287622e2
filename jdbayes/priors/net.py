"""The discrete net prior: uniform over a finite set of piecewise linear functions."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy import sparse

from jdbayes import lattices
from jdbayes.arguments import check_count, check_positive
from jdbayes.limits import check_size
from jdbayes.numerics import Floats, Integers, Leaf
from jdbayes.priors.bounded import BoundedPrior, Constants, Drawn, Signature

MOST_NODES = 5000


class Mesh(NamedTuple):
    """The nodes of one net, which fill a box with these half `widths`. A member's values there
    are `unit` times whole numbers of magnitude `top` at most."""

    radius: int
    level: int
    widths: tuple[int, ...]
    unit: float
    top: int

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(2 * width * 2**self.level + 1 for width in self.widths)

    def nodes(self) -> Floats:
        index = np.indices(self.shape).reshape(len(self.widths), -1).T
        return index / 2**self.level - self.widths

    def corners(self, points: Leaf) -> tuple[Leaf, Leaf]:
        """For points (..., argument), the flat numbers of the nodes around each, and weights."""
        widths, shape = np.array(self.widths), np.array(self.shape)
        place = (points.clip(-widths, widths) + widths)[..., None, :] * 2**self.level
        cell = place.astype(np.int32).clip(0, shape - 2)
        sides = np.array(list(itertools.product((0, 1), repeat=len(shape))))
        strides = np.append(np.cumprod(shape[:0:-1])[::-1], 1)
        weights = 1 - sides + (2 * sides - 1) * (place - cell)
        return ((cell + sides) * strides).sum(-1), weights.prod(-1)

    def design(self, points: Floats) -> sparse.csr_array:
        """The map from a member's whole numbers to its values at the points."""
        nodes, weights = self.corners(points)
        entries = (
            self.unit * weights.ravel(),
            nodes.ravel(),
            np.arange(len(points) + 1) * nodes.shape[1],
        )
        return sparse.csr_array(entries, (len(points), math.prod(self.shape)))


class Member(NamedTuple):
    mesh: Mesh
    values: Integers  # (output, *mesh.shape)


@dataclass(frozen=True)
class Nets:
    """A prior's nets for one signature. Any member is stored as its radius, its level, and its
    values on the `finest` mesh, which holds the nodes of all."""

    prior: "Net"
    signature: Signature

    def _mesh(self, radius: int, level: int) -> Mesh:
        widths = self.signature.states * (radius,) + tuple(map(math.ceil, self.signature.reaches))
        unit = self.prior.lipschitz / 2**level
        return Mesh(radius, level, widths, unit, math.ceil(self.prior.bound / unit))

    @property
    def meshes(self) -> list[Mesh]:
        alone = self.signature.arguments == 1
        radii = self.prior.radii or ((3, 4, 6) if alone else (4,))
        levels = self.prior.levels or ((2, 3, 4) if alone else (2,))
        return [self._mesh(*pair) for pair in itertools.product(radii, levels)]

    @property
    def finest(self) -> Mesh:
        return self.meshes[-1]

    def stored(self, member: Member) -> Floats:
        mesh, flat = member.mesh, member.values.reshape(len(member.values), -1)
        return np.r_[mesh.radius, mesh.level, (mesh.design(self.finest.nodes()) @ flat.T).ravel()]

    def member(self, stored: Floats) -> Member:
        mesh = self._mesh(round(stored[0]), round(stored[1]))
        values = self.finest.design(mesh.nodes()) @ stored[2:].reshape(-1, self.signature.outputs)
        whole = np.round(values.T / self.finest.unit / mesh.unit).astype(int)
        return Member(mesh, whole.reshape(-1, *mesh.shape))

    def flat(self, mesh: Mesh) -> Member:
        return Member(mesh, np.zeros((self.signature.outputs, *mesh.shape), int))

    def draw(self, rng: np.random.Generator) -> Member:
        mesh, outputs = self.meshes[rng.integers(len(self.meshes))], range(self.signature.outputs)
        return Member(
            mesh, np.array([lattices.uniform_draw(mesh.shape, mesh.top, rng) for _ in outputs])
        )


class _Stored(dist.Distribution):
    """The law of a stored member. NUTS leaves it alone, so its density may be left constant."""

    support = dist.constraints.real_vector

    def __init__(self, nets: Nets) -> None:
        self.nets, self.start = nets, nets.stored(nets.flat(nets.finest))
        super().__init__(event_shape=self.start.shape)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        def one(seed: np.ndarray) -> np.ndarray:
            member = self.nets.draw(np.random.default_rng(np.asarray(seed)))
            return self.nets.stored(member).view(np.uint32)  # a callback's thread lacks float64

        bits = jax.ShapeDtypeStruct((2 * len(self.start),), np.uint32)
        seeds = jax.random.bits(key, (math.prod(sample_shape), 2), np.uint32)
        draws = jax.lax.map(lambda seed: jax.pure_callback(one, bits, seed), seeds)
        return draws.view(np.float64).reshape(self.shape(sample_shape))

    def log_prob(self, value: Array) -> Array:
        return jnp.zeros(value.shape[:-1])


@dataclass(frozen=True, kw_only=True)
class Net(BoundedPrior):
    """Uniform over the functions whose values at nodes 2^-level apart are whole multiples of
    lipschitz / 2^level, within about `bound`, and at most one multiple from their neighbours'.
    They are multilinear between the nodes, and constant beyond a box of some radius.

    Attributes:
        radii: Equally likely whole numbers: by default 3, 4 and 6, or 4 with several arguments.
        levels: Likewise: by default 2, 3 and 4, or 2 with several arguments.
    """

    lipschitz: float = 4.0
    bound: float = 10.0
    radii: tuple[int, ...] | None = None
    levels: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("lipschitz", "bound"):
            check_positive(name, getattr(self, name))
        for name, least in (("radii", 1), ("levels", 0)):
            if (given := getattr(self, name)) is not None:
                counts = {check_count(name, count, least) for count in np.ravel(given).tolist()}
                object.__setattr__(self, name, tuple(sorted(counts)))

    def draw(self, name: str, signature: Signature) -> Drawn:
        nets = Nets(self, signature)
        check_size(
            "The net's nodes", math.prod(nets.finest.shape), MOST_NODES, "Take a lower level."
        )
        law = _Stored(nets)
        infer = {"role": "net", "start": law.start, "nets": nets}
        stored = numpyro.sample(f"{name}_member", law, infer=infer)
        radius = numpyro.deterministic(f"{name}_radius", stored[0])
        numpyro.deterministic(f"{name}_level", stored[1])

        def inside(point: Array) -> Array:
            nodes, weights = nets.finest.corners(point)
            return weights @ stored[2:].reshape(-1, signature.outputs)[nodes]

        return Drawn(inside, lambda x: jnp.clip(x, -radius, radius))

    def constants(self, signature: Signature) -> Constants:
        meshes, outputs = Nets(self, signature).meshes, math.sqrt(signature.outputs)
        bound = outputs * max(mesh.unit * mesh.top for mesh in meshes)
        slope = outputs * self.lipschitz * math.sqrt(signature.arguments)
        return Constants(bound, slope, meshes[-1].radius * math.sqrt(signature.states))
