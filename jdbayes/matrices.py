"""Many small matrices at once, which library routines would work through one at a time."""

import jax
import jax.numpy as jnp
from jax import Array


def apply(matrix: Array, vector: Array) -> Array:
    """matrix @ vector over leading axes."""
    if matrix.ndim == 2 and len(matrix) > 2:
        return vector @ matrix.T
    return sum(matrix[..., i] * vector[..., None, i] for i in range(vector.shape[-1]))  # type: ignore[return-value]


def outer(left: Array, right: Array) -> Array:
    return left[..., :, None] * right[..., None, :]


def inverse_lower(root: Array) -> Array:
    identity = jnp.broadcast_to(jnp.eye(root.shape[-1]), root.shape)
    return jax.scipy.linalg.solve_triangular(root, identity, lower=True)


def _gauss_jordan(matrix: Array) -> tuple[Array, Array]:
    """Determinants and inverses. The batch goes last, where it vectorises."""
    size = matrix.shape[-1]

    def eliminate(work: Array, k: Array) -> tuple[Array, Array]:
        unit, pivot = (jnp.arange(size) == k)[:, None], work[k, k]
        return work - (work[:, k] - unit)[:, None] * ((work[k] + unit) / pivot), pivot

    flat = jnp.moveaxis(matrix.reshape(-1, size, size), 0, -1)
    inverse, pivots = jax.lax.scan(eliminate, flat, jnp.arange(size))
    batch = matrix.shape[:-2]
    return pivots.prod(0).reshape(batch), jnp.moveaxis(inverse, -1, 0).reshape(matrix.shape)


@jax.custom_jvp
def _determinant(matrix: Array) -> Array:
    return _gauss_jordan(matrix)[0]


@_determinant.defjvp
def _determinant_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value, inverse = _gauss_jordan(*primals)
    return value, value * (inverse.mT * tangents[0]).sum((-1, -2))


def determinant(matrix: Array) -> Array:
    """Without row exchanges, so for matrices that are positive definite or near the identity."""
    if matrix.shape[-1] == 1:
        return matrix[..., 0, 0]
    if matrix.shape[-1] == 2:
        return matrix[..., 0, 0] * matrix[..., 1, 1] - matrix[..., 0, 1] * matrix[..., 1, 0]
    return _determinant(matrix)


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues, in any order, and eigenvectors of symmetric matrices."""
    if matrix.shape[-1] != 2:
        return jnp.linalg.eigh(matrix)
    mean, half_gap = (matrix[..., 0, 0] / 2 + sign * matrix[..., 1, 1] / 2 for sign in (1, -1))
    shear = (matrix[..., 0, 1] + matrix[..., 1, 0]) / 2
    radius, angle = jnp.hypot(half_gap, shear), jnp.arctan2(shear, half_gap) / 2
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    vectors = jnp.stack([jnp.stack([cos, -sin], -1), jnp.stack([sin, cos], -1)], -2)
    return jnp.stack([mean + radius, mean - radius], -1), vectors
