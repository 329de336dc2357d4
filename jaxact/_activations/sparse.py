"""Probabilities with exact zeros. Neither function sorts."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from jaxact._core.derivatives import select
from jaxact._core.elementary import at_least, at_most, exp, exprel_slope, log1p_ratio
from jaxact._core.inputs import Axis, Domain, check_per_row, resolve_axes
from jaxact._core.registry import register
from jaxact._core.rows import Axes, center, masked, row_sum, share, shift
from jaxact._core.wiring import activation


def _tangent(weights: Array, tangent: Array, axes: Axes) -> Array:
    """Apply diag(w) - w wᵀ / Σw, the Jacobian of both maps."""
    support = weights != 0
    shares = share(weights, row_sum(weights, axes))
    centered = center(select(support, tangent), shares, axes)
    return select(support, weights * centered)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _sparsemax(d: Array, axes: Axes) -> Array:
    """Solve Σ max(0, d - level) = 1 by Newton's method (Michelot, 1986).

    The sum is convex and piecewise linear, so the level rises to the exact root, and is
    there once a step has dropped no entry.
    """

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        level, count, _ = state
        p = at_least(d - level, 0)
        kept = row_sum(jnp.sign(p), axes)
        even = 1 / jnp.maximum(kept, 1)
        # The top entry has at least an even share, which rounding must not take away.
        level = at_most(level + (row_sum(p, axes) - 1) * even, -even)
        # Rounding may bring an entry back; the running minimum ends such a cycle.
        return level, jnp.minimum(kept, count), jnp.any(kept < count)

    level = jnp.full_like(row_sum(d, axes), -1)
    start = step((level, level + math.inf, jnp.array(True)))
    level, _, _ = lax.while_loop(lambda state: state[2], step, start)
    return at_least(d - level, 0)


@_sparsemax.defjvp
def _sparsemax_jvp(
    axes: Axes, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    p = _sparsemax(*primals, axes)
    return p, _tangent(jnp.sign(p), *tangents, axes)


@register("max(0, x − τ), with τ such that the row sums to 1", kind="simplex")
@activation(native=True)
def sparsemax(x: ArrayLike, axis: Axis = -1, where: ArrayLike | None = None) -> Array:
    """The nearest probability vector to `x`: max(0, x − τ), with τ set by the sum.

    An entry that is 1 or more below its row's maximum gets exactly 0. Masks, infinities
    and empty rows behave as in `softmax`.

    Args:
        x: The scores.
        axis: The axis or axes that sum to 1; None for all.
        where: A boolean mask of the entries to include, aligned to the trailing axes.

    >>> print(jaxact.sparsemax(jnp.array([-2.0, 0.0, 0.5])))
    [0.   0.25 0.75]

    Martins and Astudillo (2016), arXiv:1602.02068.
    """
    axes = resolve_axes("sparsemax", axis, jnp.shape(x))
    return masked(_sparsemax(shift(x, axes, where), axes), where, 0)


# With a = alpha - 1 and the top probability e^-depth, the others are
#     p = e^-depth · w,   w = max(0, 1 + a z)^(1/a),   z = e^(a depth) · d.
# Unlike the usual threshold, depth stays well scaled as a → 0 and on long, flat rows.


def _weights(d: Array, a: Array, depth: Array) -> tuple[Array, Array]:
    """Return w, and its derivative in depth."""
    z = d * jnp.minimum(jnp.exp(a * depth), float(jnp.finfo(d.dtype).max))
    outside = (a * z <= -1) | (z == -math.inf)
    z = jnp.where(outside, 0, z)
    u = a * z
    log_w = z * log1p_ratio(u)
    w = jnp.where(outside, 0, exp(log_w))
    return w, w * u / (1 + u)


_NEWTON_STEPS = 10  # Above alpha = 2 it may stall at the edge of the support.


def _bracket(d: Array, a: Array, axes: Axes) -> tuple[Array, Array]:
    """Enclose the depth at which log Σw = depth, by Newton's method, then bisection."""
    eps = float(jnp.finfo(d.dtype).eps)

    def step(state: tuple[Any, Array, Array, Array]) -> tuple[Any, Array, Array, Array]:
        count, depth, low, high = state
        w, dw = _weights(d, a, depth)
        total = at_least(row_sum(w, axes), 1)
        excess = jnp.log(total) - depth
        # The excess falls with slope -1 or steeper, so the root is at most that far.
        low = jnp.maximum(low, depth + jnp.minimum(excess, 0))
        high = jnp.minimum(high, depth + jnp.maximum(excess, 0))
        newton = depth + excess / (1 - row_sum(dw, axes) / total)
        trusted = (count < _NEWTON_STEPS) & (low <= newton) & (newton <= high)
        return count + 1, jnp.where(trusted, newton, (low + high) / 2), low, high

    def wide(state: tuple[Any, Array, Array, Array]) -> Array:
        _, _, low, high = state
        return jnp.any(high - low > 4 * eps * (1 + high))

    zero = jnp.zeros_like(row_sum(d, axes) + a)
    deepest = math.log(math.prod(d.shape[i] for i in axes) or 1)
    _, _, low, high = lax.while_loop(wide, step, (0, zero, zero, zero + deepest))
    margin = 2 * eps * (1 + high)
    return at_least(low - margin, 0), high + margin


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _entmax(d: Array, a: Array, axes: Axes) -> Array:
    # The ends hold a little too much and too little. Mixing them gives the shortfall
    # to the entries that differ: near the support's edge, no depth resolves those.
    over, under = (_weights(d, a, end)[0] * exp(-end) for end in _bracket(d, a, axes))
    gap = over - under
    mix = share(1 - row_sum(under, axes), jnp.abs(row_sum(gap, axes)))
    p = under + jnp.clip(mix, 0, 1) * gap
    return share(p, row_sum(p, axes))


def _entmax_jvp(
    axes: Axes, primals: tuple[Array, Array], tangents: tuple[Any, Any]
) -> tuple[Array, Array]:
    (d, a), (tangent, a_tangent) = primals, tangents
    p = _entmax(d, a, axes)
    log_p = jnp.log(jnp.where(p == 0, 1, p))
    if isinstance(tangent, SymbolicZero):
        tangent = jnp.zeros_like(p)
    if not isinstance(a_tangent, SymbolicZero):
        # On the support, (p^a - 1) / a is d minus a constant. So moving a acts as
        # moving d by the derivative of that in a, which is finite at a = 0.
        tangent -= log_p * log_p * exprel_slope(a * log_p) * a_tangent
    weights = jnp.where(p == 0, 0, jnp.exp((1 - a) * log_p))
    return p, _tangent(weights, tangent, axes)


_entmax.defjvp(_entmax_jvp, symbolic_zeros=True)


@register(
    "max(0, (alpha − 1) x − τ)^(1 / (alpha − 1)), with τ such that the row sums to 1",
    kind="simplex",
)
@activation(native=True, alpha=Domain("from 1 to 8", lambda v: (v >= 1) & (v <= 8)))
def entmax(
    x: ArrayLike,
    alpha: ArrayLike = 1.5,
    axis: Axis = -1,
    where: ArrayLike | None = None,
) -> Array:
    """The family from `softmax` (alpha = 1) to `sparsemax` (alpha = 2) and beyond.

    An entry that is 1 / (alpha − 1) or more below its row's maximum gets exactly 0.
    Masks, infinities and empty rows behave as in `softmax`.

    Args:
        x: The scores.
        alpha: The sparsity, from 1 to 8; one value, or one for each row. It can be
            learned.
        axis: The axis or axes that sum to 1; None for all.
        where: A boolean mask of the entries to include, aligned to the trailing axes.

    >>> print(jaxact.entmax(jnp.array([-2.0, 0.0, 0.5])).round(3))
    [0.    0.326 0.674]

    Peters et al. (2019), arXiv:1905.05702; Correia et al. (2019), arXiv:1909.00015.
    """
    axes = resolve_axes("entmax", axis, jnp.shape(x))
    check_per_row("entmax", "alpha", alpha, axes)
    d = shift(x, axes, where)
    return masked(_entmax(d, jnp.asarray(alpha - 1, d.dtype), axes), where, 0)
