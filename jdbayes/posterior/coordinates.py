"""Two coordinate systems for a prior's sites, each a flat vector sorted by site name.

`theta` holds the unconstrained values of the sites. `z` holds them whitened by a normal
approximation to the likelihood. Learned amplitudes make a funnel in `theta`, whether centred or
not, so coefficient vectors are whitened afresh for every value of the hyperparameters.
"""

import itertools
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray
from numpyro import handlers
from numpyro.infer.reparam import Reparam

from jdbayes.compiled_code import compiled
from jdbayes.dynamics import Dynamics
from jdbayes.markov import Kernel
from jdbayes.numerics import Floats, Leaf
from jdbayes.posterior.blocks import BLOCKS, Change, Factored, Spectral
from jdbayes.priors.kernels import Flattened, Shapes
from jdbayes.priors.net import Nets

SUFFIX = "_whitened"

# NumPyro keeps its handlers in one global stack.
_HANDLER_LOCK = threading.RLock()


class Prior(Protocol):
    """A hashable object whose `prior` draws NumPyro sites and returns the process they define.

    One that `has_formula` reports its parameters rather than its curves. One that `has_hole` counts
    small jumps as diffusion. A `positive` one is defined only above zero.
    """

    has_formula: ClassVar[bool]
    has_hole: ClassVar[bool]
    positive: ClassVar[bool]

    @property
    def stationary_start(self) -> bool: ...

    def prior(self, frame: Any) -> Dynamics | Kernel: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Whitening:
    """By site name: theta = loc + scale * z, except for the coefficient vectors in `blocks`."""

    loc: dict[str, Leaf]
    scale: dict[str, Leaf]
    blocks: dict[str, Factored | Spectral]
    roles: tuple[tuple[str, str], ...] = jax.tree.static()

    @property
    def flat_loc(self) -> Floats:
        return np.concatenate([self.loc[name].ravel() for name in sorted(self.loc)])

    def mask(self, role: str) -> NDArray[np.bool_]:
        """Which entries of a flat vector belong to sites with this role."""
        return np.concatenate([np.full(self.loc[n].size, own == role) for n, own in self.roles])

    @property
    def free(self) -> NDArray[np.bool_]:
        """Which entries have a gradient, as the members of a net do not."""
        return ~self.mask("net")

    def slices(self) -> dict[str, slice]:
        names = sorted(self.loc)
        ends = np.cumsum([self.loc[name].size for name in names])
        return {n: slice(e - self.loc[n].size, e) for n, e in zip(names, ends, strict=True)}

    def by_site(self, flat: Leaf) -> dict[str, Leaf]:
        return {name: flat[at].reshape(self.loc[name].shape) for name, at in self.slices().items()}


class Changed(dist.Distribution):
    """The law of z, when change.forward(z) has the law `natural`."""

    def __init__(self, natural: dist.Distribution, change: Change, shape: tuple[int, ...]) -> None:
        self.natural, self.change = natural, change
        super().__init__(event_shape=shape)

    @property
    def support(self) -> dist.constraints.Constraint:
        return dist.constraints.independent(dist.constraints.real, len(self.event_shape))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.change.backward(self.natural.sample(key, sample_shape))

    def log_prob(self, value: Array) -> Array:
        return self.natural.log_prob(self.change.forward(value)) + self.change.log_jacobian


class Whitener(Reparam):
    def __init__(self, whitening: Whitening) -> None:
        self.whitening = whitening
        self.theta: dict[str, Array] = {}

    def __call__(self, name: str, fn: Any, obs: Any) -> tuple[None, Array]:
        loc, scale = self.whitening.loc[name], self.whitening.scale[name]
        constrain = dist.biject_to(fn.support)
        if name in self.whitening.blocks:
            change = self.whitening.blocks[name].change(fn.base_dist.scale)
        else:
            volume = jnp.log(scale).sum()
            change = Change(lambda z: loc + scale * z, lambda theta: (theta - loc) / scale, volume)
            fn = dist.TransformedDistribution(fn.to_event(len(fn.batch_shape)), constrain.inv)
        self.theta[name] = change.forward(self.draw(name, Changed(fn, change, loc.shape)))
        return None, constrain(self.theta[name])

    def draw(self, name: str, law: dist.Distribution) -> Array:
        """A site's z, which has this law."""
        return numpyro.sample(name + SUFFIX, law)

    def prior(self, model: Prior, frame: Any) -> Any:
        """The same prior, with each site drawn in whitened coordinates."""
        with handlers.reparam(config=dict.fromkeys(self.whitening.loc, self)):
            return model.prior(frame)


def _traced(run: Callable[[], Any], value_of: Callable) -> tuple[Any, dict[str, Any]]:
    def latent_value(site: dict[str, Any]) -> Array | None:
        return value_of(site) if site["type"] == "sample" and site["value"] is None else None

    with (
        _HANDLER_LOCK,
        numpyro.validation_enabled(False),  # it cannot raise under jit, and only adds operations
        handlers.block(),
        handlers.trace() as trace,
        handlers.substitute(substitute_fn=latent_value),
    ):
        return run(), trace


def unwhiten(model: Prior, frame: Any, whitening: Whitening, z: Array) -> tuple[Array, Array]:
    """theta, and the log prior density of z."""
    values, whitener = whitening.by_site(z), Whitener(whitening)
    _, trace = _traced(
        lambda: whitener.prior(model, frame), lambda site: values[site["name"].removesuffix(SUFFIX)]
    )
    total = sum(trace[name + SUFFIX]["fn"].log_prob(v).sum() for name, v in values.items())
    return ravel_pytree(whitener.theta)[0], jnp.asarray(total)


def _constrained(theta: dict[str, Array], site: dict[str, Any]) -> Array:
    return dist.biject_to(site["fn"].support)(theta[site["name"]])


def realise(model: Prior, frame: Any, theta: dict[str, Array]) -> tuple[Any, dict[str, Array]]:
    """The process at theta, and the quantities that the prior records."""
    dynamics, trace = _traced(lambda: model.prior(frame), partial(_constrained, theta))
    return dynamics, {n: s["value"] for n, s in trace.items() if s["type"] == "deterministic"}


def realise_with_density(
    model: Prior, frame: Any, theta: dict[str, Array], names: Iterable[str]
) -> tuple[Any, Array]:
    """The process at theta, and the log prior density of the sites with these names."""
    process, trace = _traced(lambda: model.prior(frame), partial(_constrained, theta))
    total = jnp.zeros(())
    for name in names:
        law, natural = trace[name]["fn"], trace[name]["value"]
        total += law.log_prob(natural).sum()
        total += dist.biject_to(law.support).log_abs_det_jacobian(theta[name], natural).sum()
    return process, total


def kernels_in_order(model: Prior, frame: Any, theta: dict[str, Array]) -> dict[str, Array]:
    """The same process, with the kernels of a scalar jump mixture numbered by their size."""
    trace = _traced(lambda: model.prior(frame), partial(_constrained, theta))[1]
    laws = {name: law for name in theta if isinstance(law := trace[name]["fn"], Flattened)}
    natural = {name: law.natural(theta[name])[0] for name, law in laws.items()}
    sizes = [natural[name][0] for name, law in laws.items() if isinstance(law, Shapes)]
    if not sizes:  # other mixtures have no order
        return theta

    def renumbered(site: dict[str, Any]) -> Array:
        if site["name"] not in laws:
            return _constrained(theta, site)
        return site["fn"].flatten(natural[site["name"]][..., sizes[0].argsort(0), np.arange(2)])

    trace = _traced(lambda: model.prior(frame), renumbered)[1]
    return theta | {name: trace[name]["value"] for name in laws}


def log_prior(model: Prior, frame: Any, theta: Array) -> Array:
    """The prior's density at a flat theta."""
    shapes = jax.eval_shape(lambda own: _latent(model, own, jax.random.key(0)), frame)
    values = ravel_pytree(jax.tree.map(jnp.zeros_like, shapes))[1](theta)
    return realise_with_density(model, frame, values, values)[1]


def _unconstrained(site: dict[str, Any], value: Array) -> Array:
    return dist.biject_to(site["fn"].support).inv(value)


def _drawn_sites(model: Prior, frame: Any, key: Array) -> dict[str, Any]:
    keys = (jax.random.fold_in(key, i) for i in itertools.count())
    trace = _traced(lambda: model.prior(frame), lambda site: site["fn"].sample(next(keys)))[1]
    return {name: site for name, site in trace.items() if site["type"] == "sample"}


def _latent(model: Prior, frame: Any, key: Array) -> dict[str, Array]:
    return {n: _unconstrained(s, s["value"]) for n, s in _drawn_sites(model, frame, key).items()}


def prior_draw(model: Prior, frame: Any, key: Array) -> Array:
    """A theta from the prior."""
    return ravel_pytree(_latent(model, frame, key))[0]


def nets_of(model: Prior, frame: Any) -> dict[str, Nets]:
    """By the name of each site that holds the member of a net."""
    found: dict[str, Nets] = {}

    def look(frame: Any) -> None:
        for name, site in _drawn_sites(model, frame, jax.random.key(0)).items():
            found.update({name: site["infer"]["nets"]} if "nets" in site["infer"] else {})

    jax.eval_shape(look, frame)
    return found


def _starting_values(model: Prior, frame: Any) -> dict[tuple[str, str], tuple[Array, Array]]:
    """Unconstrained, by site name and role, each with the scale of its prior."""
    scales = {}

    def start(site: dict[str, Any]) -> Array:
        if "start" in site["infer"]:
            return jnp.asarray(site["infer"]["start"], float)
        draws = _unconstrained(site, site["fn"].sample(jax.random.key(0), (64,)))
        low, middle, high = jnp.quantile(draws, np.array([0.16, 0.5, 0.84]), axis=0)
        scales[site["name"]] = (high - low) / 2
        return dist.biject_to(site["fn"].support)(middle)

    dynamics, trace = _traced(lambda: model.prior(frame), start)
    if isinstance(dynamics, Dynamics):
        dynamics.check_shapes(np.size(frame.centre))
    return {
        (name, site["infer"].get("role", "plain")): (
            value := _unconstrained(site, site["value"]),
            scales.get(name, site["infer"].get("scale", jnp.ones_like(value))),
        )
        for name, site in trace.items()
        if site["type"] == "sample"
    }


_compiled_starting_values = compiled(_starting_values, "model", tiny=True)


def non_centred(model: Prior, frame: Any) -> Whitening:
    """The whitening that knows only the prior. Its z = 0 is where the search for a mode starts."""
    starts = jax.device_get(_compiled_starting_values(model, frame))
    if not starts:
        raise ValueError("This model has nothing unknown. Use jd.Process for a known process.")
    blocks = {}
    for (name, role), (value, _) in starts.items():
        if role in BLOCKS:
            nothing = np.zeros(value.shape + value.shape[-1:]), np.zeros_like(value)
            blocks[name] = BLOCKS[role].of(*nothing, np.ones_like(value), np.ones_like(value))
    return Whitening(
        loc={name: value for (name, _), (value, _) in starts.items()},
        scale={name: scale for (name, _), (_, scale) in starts.items()},
        blocks=blocks,
        roles=tuple(sorted(starts)),
    )
