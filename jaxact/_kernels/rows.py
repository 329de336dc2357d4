"""What the maps from scores to probabilities share: the shift and the tangent."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxact._core.derivatives import deferred, derivatives
from jaxact._kernels.arithmetic import at_least
from jaxact._kernels.sums import Axes, add, sum_of

T = TypeVar("T")
# Rows that are held in several arrays, side by side, and never joined in memory.
Parts = Sequence[Array]


def share(part: Array, total: Array) -> Array:
    """part / total, where an empty row keeps its zeros."""
    return part / (total + float(jnp.finfo(total.dtype).tiny))


@derivatives(lambda x, where, fill: where, None, None)
def _filled(x: Array, where: Array, fill: float) -> Array:
    return jnp.where(where, x, fill)


def masked(x: ArrayLike, where: ArrayLike | None, fill: float) -> Array:
    """`fill` outside a mask. The backward pass keeps nothing but the mask."""
    return jnp.asarray(x) if where is None else _filled(x, where, fill)


def row_top(x: Array, axes: Axes) -> Array:
    """Each row's maximum, which is finite for an empty row, and has no derivative."""
    top = jnp.expand_dims(lax.reduce_max(lax.stop_gradient(x), axes), axes)
    return at_least(top, float(jnp.finfo(x.dtype).min))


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

    An entry with a negative weight takes no part, whatever the vector holds there.
    Where one share has rounded to 1, subtracting the mean leaves 0 for that entry. A
    second mean then recovers what the small shares owe it.
    """

    def term(v: Array, s: Array) -> Array:
        return jnp.where(s < 0, 0, s * v)

    def minus_mean(parts: Parts) -> Parts:
        pairs = zip(parts, shares, strict=True)
        mean = add(sum_of(term, v, s, axes=axes) for v, s in pairs)
        return [v - mean for v in parts]

    # The selection keeps a compiler from adding the two means first.
    counts = [s > 0 for s in shares]
    pairs = zip(counts, minus_mean(vector), strict=True)
    centered = [jnp.where(count, v, 0) for count, v in pairs]
    return [*map(term, minus_mean(centered), weights)]


def transposed(pull_back: Callable[[T], T], tangent: T) -> T:
    """The tangent, from a map that is written for the cotangent, to be fast there."""
    return deferred(lambda t: jax.linear_transpose(pull_back, t)(t)[0], tangent)
