"""Whether a doubtful interval jumps is summed out while the parameters move.

Flags that could go either way would hold the jump measure far more tightly than the data do. So
such a path is joined by a shadow with the same innovations: with one jump if it has none, and with
none if it has one. The likelihood sums the pair, and one of them is kept afterwards.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jdbayes.dynamics import Dynamics
from jdbayes.likelihoods.bridge import Bridge, Skeletons, build_bridge
from jdbayes.likelihoods.skeleton import ImputedSkeleton


def with_shadows(likelihood: ImputedSkeleton, now: Skeletons, key: Array) -> Bridge:
    doubtful, leaps = likelihood.doubtful, likelihood.paths.leaps
    if doubtful is None:
        return build_bridge(likelihood.layout, leaps, now, likelihood.capacity)
    layout, own = doubtful.layout, doubtful.taken_from(now)
    count, places = layout.per_path(1 * own.jumps), jnp.maximum(layout.substeps, 1)
    place = jnp.where(count == 0, jax.random.randint(key, places.shape, 0, places), -1)
    shadows = own._replace(jumps=layout.live & (layout.place == place[layout.path]))
    both = jax.tree.map(lambda *fields: jnp.concatenate(fields), now, shadows)
    bridge = build_bridge(likelihood.layout, leaps, both, likelihood.capacity + len(count))
    # A jump in one place stands for all its places. A path with several has no shadow.
    cast = (count < 2) & (layout.substeps > 0)
    log_chance = jnp.where(cast, (2 * count - 1) * jnp.log(places), jnp.inf)
    return bridge._replace(log_density=bridge.log_density.at[-len(count) :].add(log_chance))


def path_or_shadow(
    likelihood: ImputedSkeleton, dynamics: Dynamics, now: Skeletons, bridge: Bridge, key: Array
) -> Skeletons:
    doubtful, odds = likelihood.doubtful, likelihood.given(bridge).log_weights_and_odds(dynamics)[1]
    assert doubtful is not None
    own = doubtful.taken_from(now)
    taken = (odds > jax.random.logistic(key, odds.shape))[doubtful.layout.path]
    jumps = jnp.where(taken, bridge.jumps[len(now.jumps) :], own.jumps)
    return doubtful.put_into(now, own._replace(jumps=jumps))
