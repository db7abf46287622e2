"""Two coordinate systems for a prior's sites, each a flat vector sorted by site name.

`theta` holds the unconstrained values of the sites. `z` holds them whitened by a normal
approximation to the likelihood. Learned amplitudes make a funnel in `theta`, whether centred or
not, so coefficient vectors are whitened afresh for every value of the hyperparameters.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import solve_triangular
from numpy.typing import NDArray
from numpyro import handlers
from numpyro.distributions import transforms
from numpyro.infer import init_to_median
from numpyro.infer.reparam import Reparam

from jdbayes.dynamics import Dynamics
from jdbayes.numerics import Floats, Leaf, compiled
from jdbayes.priors.frame import Frame

SUFFIX = "_whitened"

# NumPyro keeps its handlers in one global stack.
_HANDLER_LOCK = threading.RLock()


class Prior(Protocol):
    """A hashable object whose `prior` draws NumPyro sites and returns the process they define."""

    def prior(self, frame: Frame) -> Dynamics: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Whitening:
    """By site name: theta = loc + scale * z, or, for a coefficient vector w, the approximate log
    likelihood pull @ w - w @ curvature @ w / 2."""

    loc: dict[str, Leaf]
    scale: dict[str, Leaf]
    curvature: dict[str, Leaf]
    pull: dict[str, Leaf]
    roles: tuple[tuple[str, str], ...] = jax.tree.static()

    @property
    def flat_loc(self) -> Floats:
        return np.concatenate([self.loc[name].ravel() for name in sorted(self.loc)])

    def mask(self, role: str) -> NDArray[np.bool_]:
        """Which entries of a flat vector belong to sites with this role."""
        return np.concatenate([np.full(self.loc[n].size, own == role) for n, own in self.roles])

    def slices(self) -> dict[str, slice]:
        names = sorted(self.loc)
        ends = np.cumsum([self.loc[name].size for name in names])
        return {n: slice(e - self.loc[n].size, e) for n, e in zip(names, ends, strict=True)}

    def by_site(self, flat: Leaf) -> dict[str, Leaf]:
        return {name: flat[at].reshape(self.loc[name].shape) for name, at in self.slices().items()}


class Whitener(Reparam):
    def __init__(self, whitening: Whitening) -> None:
        self.whitening = whitening
        self.theta: dict[str, Array] = {}

    def __call__(self, name: str, fn: Any, obs: Any) -> tuple[None, Array]:
        if name in self.whitening.curvature:
            sd = jnp.sqrt(fn.variance)
            precision = jnp.eye(len(sd)) + sd[:, None] * self.whitening.curvature[name] * sd
            root = jnp.linalg.cholesky(precision)
            shift = solve_triangular(root, sd * self.whitening.pull[name], lower=True)
            # Reversing the order turns the upper triangle root.T into the lower one NumPyro has.
            whiten = transforms.LowerCholeskyAffine(-shift[::-1], (root.T / sd)[::-1, ::-1])
            steps = [transforms.PermuteTransform(np.arange(len(sd))[::-1]), whiten]
        else:
            loc, scale = self.whitening.loc[name], self.whitening.scale[name]
            whiten = transforms.AffineTransform(-loc / scale, 1 / scale)
            steps = [dist.biject_to(fn.support).inv, whiten]
        z = numpyro.sample(name + SUFFIX, dist.TransformedDistribution(fn, steps))
        self.theta[name] = (
            whiten.inv(z)[::-1] if name in self.whitening.curvature else whiten.inv(z)
        )
        return None, dist.biject_to(fn.support)(self.theta[name])

    def prior(self, model: Prior, frame: Frame) -> Dynamics:
        """The same prior, with each site drawn in whitened coordinates."""
        with handlers.reparam(config=dict.fromkeys(self.whitening.loc, self)):
            return model.prior(frame)


def _traced(run: Callable[[], Dynamics], value_of: Callable) -> tuple[Dynamics, dict[str, Any]]:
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


def unwhiten(model: Prior, frame: Frame, whitening: Whitening, z: Array) -> tuple[Array, Array]:
    """theta, and the log prior density of z."""
    values, whitener = whitening.by_site(z), Whitener(whitening)
    _, trace = _traced(
        lambda: whitener.prior(model, frame), lambda site: values[site["name"].removesuffix(SUFFIX)]
    )
    log_prior = sum(trace[name + SUFFIX]["fn"].log_prob(v).sum() for name, v in values.items())
    return ravel_pytree(whitener.theta)[0], jnp.asarray(log_prior)


def realise(
    model: Prior, frame: Frame, theta: dict[str, Array]
) -> tuple[Dynamics, dict[str, Array]]:
    """The process at theta, and the quantities that the prior records."""
    dynamics, trace = _traced(
        lambda: model.prior(frame),
        lambda site: dist.biject_to(site["fn"].support)(theta[site["name"]]),
    )
    return dynamics, {n: s["value"] for n, s in trace.items() if s["type"] == "deterministic"}


def _starting_values(model: Prior, frame: Frame) -> dict[tuple[str, str], Array]:
    """Unconstrained, by site name and role."""

    def start(site: dict[str, Any]) -> Array:
        if "start" in site["infer"]:
            return jnp.asarray(site["infer"]["start"], float)
        return init_to_median({**site, "kwargs": {**site["kwargs"], "rng_key": jax.random.key(0)}})

    return {
        (name, site["infer"].get("role", "plain")): dist.biject_to(site["fn"].support).inv(
            site["value"]
        )
        for name, site in _traced(lambda: model.prior(frame), start)[1].items()
        if site["type"] == "sample"
    }


_compiled_starting_values = compiled(_starting_values, "model", tiny=True)


def non_centred(model: Prior, frame: Frame) -> Whitening:
    """The whitening that knows only the prior. Its z = 0 is where the search for a mode starts."""
    starts = jax.device_get(_compiled_starting_values(model, frame))
    if not starts:
        raise ValueError("This model has nothing unknown. Use jd.Process for a known process.")
    blocks = {name: value for (name, role), value in starts.items() if role == "coefficients"}
    return Whitening(
        loc={name: value for (name, _), value in starts.items()},
        scale={name: np.ones_like(value) for (name, _), value in starts.items()},
        curvature={name: np.zeros(2 * value.shape) for name, value in blocks.items()},
        pull={name: np.zeros_like(value) for name, value in blocks.items()},
        roles=tuple(sorted(starts)),
    )
