"""The posterior over the members of a prior's nets, in a regression with normal errors."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from jdbayes import lattices
from jdbayes.lattices import Line, Quadratic, log_count
from jdbayes.numerics import Floats
from jdbayes.posterior.coordinates import nets_of
from jdbayes.posterior.target import Space
from jdbayes.priors.net import Member, Mesh, Nets

# The sites whose member is the mean of a regression. Only the drift has a tail.
REGRESSED = ("drift_member", "mean_member")
FIRST_SWEEPS = 200


class NetPosterior:
    """Given `values` (n, output) that were seen at `points` (n, argument) with these precisions."""

    def __init__(
        self, name: str, nets: Nets, points: Floats, values: Floats, precision: Floats
    ) -> None:
        self.nets, self.points, self.values, self.precision = nets, points, values, precision
        self.pull = nets.prior.pull if name == REGRESSED[0] else 0.0
        self._weights: dict[Mesh, tuple[float, list[Quadratic]]] = {}

    def _tail(self, mesh: Mesh) -> Floats | float:
        return self.pull and self.pull * (self.points.clip(-mesh.radius, mesh.radius) - self.points)

    def at_points(self, member: Member) -> Floats:
        flat = member.values.reshape(len(member.values), -1)
        return member.mesh.design(self.points) @ flat.T + self._tail(member.mesh)

    def weights(self, mesh: Mesh) -> tuple[float, list[Quadratic]]:
        """The log likelihood of the member that is all zero, and what each output adds to it."""
        if mesh not in self._weights:
            design, left = mesh.design(self.points), self.values - self._tail(mesh)
            weighted = (design * self.precision[:, None]).T.tocsr()
            curvature = (weighted @ design).tocsr()
            parts = [Quadratic(curvature, weighted @ column) for column in left.T]
            self._weights[mesh] = -float(self.precision @ (left**2).sum(1)) / 2, parts
        return self._weights[mesh]

    def log_likelihood(self, member: Member) -> float:
        base, parts = self.weights(member.mesh)
        return base + sum(map(Quadratic.at, parts, member.values))

    def _line(self, mesh: Mesh) -> Line:
        return Line.of(self.weights(mesh)[1][0], mesh.top)

    @cached_property
    def _lines(self) -> list[Line]:
        return list(map(self._line, self.nets.meshes))

    def log_evidence(self) -> Floats:
        """Of each mesh, for functions of one argument."""
        pairs = zip(self.nets.meshes, self._lines, strict=True)
        totals = [self.weights(mesh)[0] + line.log_total for mesh, line in pairs]
        return np.subtract(totals, [log_count(m.shape[0], m.top) for m in self.nets.meshes])

    def moved(self, member: Member, rng: np.random.Generator, sweeps: int = 2) -> Member:
        """An exact draw for one argument, and otherwise Gibbs sweeps on the member's own mesh."""
        if self.nets.signature.arguments == 1:
            pick = rng.choice(len(self._lines), p=special.softmax(self.log_evidence()))
            return Member(self.nets.meshes[pick], self._lines[pick].draw(rng)[None])
        pairs = zip(member.values, self.weights(member.mesh)[1], strict=True)
        values = [lattices.gibbs(own, member.mesh.top, sweeps, rng, part) for own, part in pairs]
        return Member(member.mesh, np.array(values))


def with_first_members(space: Space, points: Floats, values: Floats, precision: Floats) -> Space:
    """A non-centred space whose origin has the member that a rough regression suggests."""
    if space.whitening.free.all():
        return space
    starts, rng = dict(space.whitening.loc), np.random.default_rng(0)
    for name, nets in nets_of(space.model, space.frame).items():
        if name in REGRESSED:
            posterior = NetPosterior(name, nets, points, values, precision)
            starts[name] = nets.stored(posterior.moved(nets.flat(nets.finest), rng, FIRST_SWEEPS))
    return replace(space, whitening=replace(space.whitening, loc=starts))
