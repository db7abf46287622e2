"""Whitening of a coefficient vector w, afresh for every value of its prior sds.

Each form holds an approximate log likelihood, pull @ w - w @ curvature @ w / 2, and maps a standard
normal z to the posterior of w under it.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from scipy import linalg

from jdbayes.numerics import Floats, Leaf


class Change(NamedTuple):
    """An affine change of coordinates from z, its inverse, and its log Jacobian."""

    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]
    log_jacobian: Array


class Factored(NamedTuple):
    """For sds that vary in any way. It factorises I + S H S at every call."""

    curvature: Leaf
    pull: Leaf

    @classmethod
    def of(cls, curvature: Floats, pull: Floats, sd: Floats, other_sd: Floats) -> "Factored":
        return cls(curvature, pull)

    def change(self, sd: Array) -> Change:
        root = jnp.linalg.cholesky(jnp.eye(len(sd)) + sd[:, None] * self.curvature * sd)
        shift = solve_triangular(root, sd * self.pull, lower=True)
        return Change(
            lambda z: sd * solve_triangular(root, (z + shift).T, trans="T", lower=True).T,
            lambda w: (w / sd) @ root - shift,
            jnp.log(sd / jnp.diagonal(root)).sum(),
        )

    def variance(self, sd: Floats) -> Floats:
        return sd**2 * np.diag(np.linalg.inv(np.eye(len(sd)) + sd[:, None] * self.curvature * sd))


def _times(vector: Leaf, matrix: Leaf) -> Array:
    return jnp.einsum("...i,...ij->...j", vector, matrix)


class Spectral(NamedTuple):
    """For sds of which some share one amplitude and the rest are fixed; leading axes are a batch.

    One basis then makes the posterior diagonal at every amplitude, so nothing is factorised.
    """

    basis: Leaf
    squared_basis: Leaf
    information: Leaf
    pull: Leaf
    log_volume: Leaf

    @classmethod
    def of(cls, curvature: Floats, pull: Floats, sd: Floats, other_sd: Floats) -> "Spectral":
        """`sd` and `other_sd` are the prior's at two amplitudes."""
        unit, varies = np.eye(sd.shape[-1]), ~np.isclose(sd, other_sd, rtol=1e-9, atol=0)
        basis = unit + 0 * curvature
        if curvature.any():
            precision = unit + sd[..., None] * curvature * sd[..., None, :]
            basis = sd[..., None] * linalg.eigh(unit * varies[..., None], precision)[1]
        information = np.maximum((basis * (curvature @ basis)).sum(-2), 0)
        pull = (pull[..., None] * basis).sum(-2)
        return cls(basis, basis**2, information, pull, np.linalg.slogdet(basis)[1].sum())

    def change(self, sd: Array) -> Change:
        spread = (self.information + _times(sd**-2, self.squared_basis)) ** -0.5
        shift = spread * self.pull
        return Change(
            lambda z: jnp.einsum("...ij,...j->...i", self.basis, spread * (z + shift)),
            lambda w: jnp.linalg.solve(self.basis, w[..., None])[..., 0] / spread - shift,
            self.log_volume + jnp.log(spread).sum(),
        )

    def variance(self, sd: Floats) -> Floats:
        precision = self.information + (sd[..., None] ** -2 * self.squared_basis).sum(-2)
        return (self.squared_basis / precision[..., None, :]).sum(-1)


# By the role of the site.
BLOCKS: dict[str, type[Factored | Spectral]] = {"coefficients": Factored, "scaled": Spectral}
