"""What the maps from scores to probabilities share: the shift and the tangent."""

import math

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxact._core import backend
from jaxact._core.derivatives import derivatives
from jaxact._kernels.arithmetic import at_least

Axes = tuple[int, ...]


def row_sum(x: Array, axes: Axes) -> Array:
    return jnp.sum(x, axes, keepdims=True)


def share(part: Array, total: Array) -> Array:
    """part / total, where an empty row keeps its zeros."""
    return part / (total + float(jnp.finfo(total.dtype).tiny))


def masked(x: ArrayLike, where: ArrayLike | None, fill: float) -> Array:
    return jnp.asarray(x) if where is None else jnp.where(where, x, fill)


@derivatives(lambda x, top: (x != -math.inf) & (top != math.inf), None)
def _below(x: Array, top: Array) -> Array:
    # Choosing 0 for the top entries avoids inf - inf. It also holds when XLA fuses the
    # caller's multiplication into the subtraction, but not into the maximum.
    return jnp.where(x >= top, 0, x - top)


def shift(x: ArrayLike, axes: Axes, where: ArrayLike | None) -> Array:
    """x minus its row's maximum, and -inf where masked.

    No tangent passes for entries at -inf, nor in a row that holds +inf. The maximum
    counts as a constant, so what follows must ignore a shift of the row.
    """
    x = masked(x, where, -math.inf)
    lowest = float(jnp.finfo(x.dtype).min)
    top = jnp.expand_dims(lax.reduce_max(lax.stop_gradient(x), axes), axes)
    return _below(x, at_least(top, lowest))


def center(tangent: Array, weights: Array, axes: Axes) -> Array:
    """Subtract from each row its mean under `weights`, which sum to 1.

    Where one weight has rounded to 1, the first pass leaves 0 for that entry, and the
    second recovers what the small weights owe it.
    """
    for _ in range(2):
        tangent = tangent - backend.barrier(row_sum(weights * tangent, axes))
    return tangent
