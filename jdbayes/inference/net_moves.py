"""Metropolis moves of the members of net priors, which NUTS holds fixed."""

from collections.abc import Callable

import numpy as np

from jdbayes import lattices
from jdbayes.numerics import Floats
from jdbayes.posterior.coordinates import nets_of
from jdbayes.posterior.net_posterior import REGRESSED, NetPosterior
from jdbayes.posterior.target import Space
from jdbayes.priors.net import Member, Nets

LOCAL_MOVES = 6
# How often a whole member is proposed from the prior: the only way to another mesh, where the
# recursion does not apply, and a slow one to draw.
AFRESH = 0.02

# A member, and the log of the ratio of the reverse proposal to this one, with their priors.
type Proposal = Callable[[int, Member], tuple[Member, float]]
# From a chain's number and its z: states, what the mean misses at each, and its precision.
type Regression = Callable[[int, Floats], tuple[Floats, Floats, Floats]]


class NetMoves:
    def __init__(self, space: Space, rngs: list[np.random.Generator]) -> None:
        self.sites, self.rngs = nets_of(space.model, space.frame), rngs
        self.origin, self.slices = space.whitening.flat_loc, space.whitening.slices()

    def _regressed(self, name: str, nets: Nets, z: Floats, regression: Regression) -> Proposal:
        """From the posterior given the steps without jumps, which is nearly the whole of it."""

        def propose(chain: int, member: Member) -> tuple[Member, float]:
            posterior = NetPosterior(name, nets, *regression(chain, z[chain]))
            posterior.values = posterior.values + posterior.at_points(member)
            moved = posterior.moved(member, self.rngs[chain])
            return moved, posterior.log_likelihood(member) - posterior.log_likelihood(moved)

        return propose

    def _proposals(self, name: str, z: Floats, regression: Regression) -> list[Proposal]:
        nets = self.sites[name]

        def nudge(chain: int, member: Member) -> tuple[Member, float]:
            rng = self.rngs[chain]
            values = [lattices.nudged(own, member.mesh.top, rng) for own in member.values]
            return Member(member.mesh, np.array(values)), 0.0

        proposals: list[Proposal] = [nudge for _ in range(LOCAL_MOVES)]
        if name in REGRESSED:
            proposals = [self._regressed(name, nets, z, regression)]
        exact = name in REGRESSED and nets.signature.arguments == 1
        if not exact and len(nets.meshes) > 1 and self.rngs[0].random() < AFRESH:
            proposals.append(lambda chain, _: (nets.draw(self.rngs[chain]), 0.0))
        return proposals

    def moved(
        self, z: Floats, potential: Callable[[Floats], Floats], regression: Regression
    ) -> Floats:
        """For chains along a leading axis."""
        now = potential(z)
        for name, nets in self.sites.items():
            at = self.slices[name]
            for propose in self._proposals(name, z, regression):
                tried, ratios = z.copy(), np.zeros(len(z))
                for chain, own in enumerate(tried):
                    member, ratios[chain] = propose(chain, nets.member(self.origin[at] + own[at]))
                    own[at] = nets.stored(member) - self.origin[at]
                later = potential(tried)
                accepted = later - now - ratios < [rng.exponential() for rng in self.rngs]
                z, now = np.where(accepted[:, None], tried, z), np.where(accepted, later, now)
        return z
