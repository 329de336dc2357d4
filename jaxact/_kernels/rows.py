"""What the maps from scores to probabilities share: the shift and the tangent."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxact._core.derivatives import deferred, derivatives
from jaxact._kernels.arithmetic import at_most_one
from jaxact._kernels.sums import Axes, add, plain_sum, sum_of

T = TypeVar("T")
# Rows that are held in several arrays, side by side, and never joined in memory.
Parts = Sequence[Array]


def share(part: Array, total: Array) -> Array:
    """part / total, where an empty row keeps its zeros."""
    return at_most_one(part / (total + float(jnp.finfo(total.dtype).tiny)))


@derivatives(lambda x, where, fill: where, None, None)
def _filled(x: Array, where: Array, fill: float) -> Array:
    return jnp.where(where, x, fill)


def masked(x: ArrayLike, where: ArrayLike | None, fill: float) -> Array:
    """`fill` outside a mask. The backward pass keeps nothing but the mask."""
    return jnp.asarray(x) if where is None else _filled(x, where, fill)


def row_top(x: Array, axes: Axes) -> Array:
    """Each row's maximum, which has no derivative. It is never -inf or NaN."""
    top = jnp.expand_dims(lax.reduce_max(lax.stop_gradient(x), axes), axes)
    lowest = float(jnp.finfo(x.dtype).min)
    return jnp.where(top > lowest, top, lowest)


def takes_part(x: Array, top: Array) -> Array:
    """Where a score has a gradient: not at -inf, nor in a row that holds +inf."""
    return (x != -math.inf) & (top != math.inf)


@derivatives(takes_part, None)
def below(x: Array, top: Array) -> Array:
    # Choosing 0 for the top entries avoids inf - inf. It also holds when XLA fuses the
    # caller's multiplication into the subtraction, but not into the maximum. The sign
    # of that 0 saves memory on a GPU, as `backend.zero_unless` explains.
    return jnp.where(x >= top, -0.0, x - top)


def shift(x: ArrayLike, axes: Axes, where: ArrayLike | None) -> Array:
    """x minus its row's maximum, and -inf where masked.

    The maximum counts as a constant, so what follows must ignore a shift of the row.
    """
    x = masked(x, where, -math.inf)
    return below(x, row_top(x, axes))


def times_jacobian(weights: Parts, shares: Parts, vector: Parts, axes: Axes) -> Parts:
    """Apply diag(w) - w sᵀ, where the shares s are the weights over their sum.

    That is w (v - Σ s v), which cancels for an entry whose share is near 1. For it,
    v - Σ s v is written with the other shares alone. No sum needs another's result, so
    a GPU takes them all in one pass.
    """

    def total(factors: Parts) -> Array:
        pairs = zip(factors, vector, strict=True)
        return add(sum_of(jnp.multiply, s, v, axes=axes) for s, v in pairs)

    leads = [s > 0.75 for s in shares]  # Even after rounding, only one entry can.
    others = [jnp.where(lead, 0, s) for lead, s in zip(leads, shares, strict=True)]
    mean, from_others = total(shares), total(others)
    rest = add(plain_sum(s, axes) for s in others)
    return [
        w * jnp.where(lead, v * rest - from_others, v - mean)
        for w, lead, v in zip(weights, leads, vector, strict=True)
    ]


def transposed(pull_back: Callable[[T], T], tangent: T) -> T:
    """The tangent, from a map that is written for the cotangent, to be fast there."""
    return deferred(lambda t: jax.linear_transpose(pull_back, t)(t)[0], tangent)
