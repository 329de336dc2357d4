"""Probabilities with exact zeros. Neither function sorts."""

import math
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxact._core import backend
from jaxact._core.activation import activation
from jaxact._core.claims import Claims
from jaxact._core.derivatives import Tangents, with_rule
from jaxact._core.roles import Axis, Domain, Mask
from jaxact._core.shapes import check_per_row, resolve_axes
from jaxact._kernels.arithmetic import at_least, at_most
from jaxact._kernels.exp import exp_to_88, exprel_slope_nonpositive
from jaxact._kernels.log import log, log1p_ratio_minus_1_to_0
from jaxact._kernels.rows import (
    masked,
    row_top,
    share,
    shift,
    times_jacobian,
    transposed,
)
from jaxact._kernels.sums import Axes, careful_sum, plain_sum

T = TypeVar("T")


def _tangent(weights: Array, tangent: Array, axes: Axes) -> Array:
    """Apply diag(w) - w wᵀ / Σw, the Jacobian of both maps."""
    shares = share(weights, plain_sum(weights, axes))

    def pull_back(g: Array) -> Array:
        inside = weights != 0
        (u,) = times_jacobian(
            [weights], [shares], [backend.zero_unless(inside, g)], axes
        )
        return backend.zero_unless(inside, u)

    return transposed(pull_back, tangent)


def _search(
    step: Callable[[T], T], unsettled: Callable[[T], Array], state: T, most: int
) -> T:
    """Take steps until no row is `unsettled`, which is so after `most` of them."""
    if backend.most_shards() > 1:  # Asking the other devices would add a collective.
        return cast(T, lax.fori_loop(0, most, lambda _, state: step(state), state))
    return lax.while_loop(lambda state: jnp.any(unsettled(state)), step, state)


def _level(d: Array, start: Array, axes: Axes) -> Array:
    """Solve Σ max(0, d - level) = 1 by Newton's method (Michelot, 1986).

    The sum is convex and piecewise linear, so the level rises from `start` to the root,
    and is there once a step has dropped no entry.
    """
    top = row_top(d, axes)

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        level, count, _ = state
        p = at_least(d - level, 0)
        kept = plain_sum(jnp.sign(p), axes)
        even = 1 / jnp.maximum(kept, 1)
        # The top entry has at least an even share, which rounding must not take away.
        level = at_most(level + (careful_sum(p, axes) - 1) * even, top - even)
        # Rounding may bring an entry back; the running minimum ends such a cycle.
        return level, jnp.minimum(kept, count), kept < count

    # Each step takes 2 bits off the product of the excess and the count (Radzik, 1992).
    # For n entries that starts below n², and an excess of eps / n no longer shows.
    length = math.prod(d.shape[axis] for axis in axes)
    length_bits = length.bit_length() if isinstance(length, int) else 31  # if symbolic
    most = (3 * length_bits + jnp.finfo(d.dtype).nmant) // 2 + 1
    first = step((start, start + math.inf, start < 0))
    return _search(step, lambda state: state[2], first, most)[0]


def _sparsemax(d: Array, axes: Axes) -> Array:
    level = _level(d, jnp.full_like(plain_sum(d, axes), -1), axes)
    # The level is rounded, and on a long row that error adds up. What is left of each
    # score is small, so a second search from just below resolves the rest.
    d = d - level
    again = _level(d, 8 * float(jnp.finfo(d.dtype).eps) * level, axes)
    return at_least(d - again, 0)


def _sparsemax_rule(args: list[Any], p: Array, tangents: Tangents) -> Array:
    return _tangent(jnp.sign(p), tangents[0][0], args[1])


@activation(
    claims=Claims(formula="max(0, x − τ), with τ such that the row sums to 1"),
    keeps="residuals",
)
def sparsemax(x: ArrayLike, axis: Axis = -1, where: Mask = None) -> Array:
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
    p = with_rule(_sparsemax, _sparsemax_rule, [shift(x, axes, where), axes])
    return masked(p, where, 0)


# With a = alpha - 1 and the top probability e^-depth, the others are
#     p = e^-depth · w,   w = max(0, 1 + a z)^(1/a),   z = e^(a depth) · d.
# Unlike the usual threshold, depth stays well scaled as a → 0 and on long, flat rows.


def _weights(d: Array, a: Array, depth: Array) -> tuple[Array, Array]:
    """Return w, and its derivative in depth."""
    z = d * jnp.minimum(jnp.exp(a * depth), float(jnp.finfo(d.dtype).max))
    outside = (a * z <= -1) | (z == -math.inf)
    z = jnp.where(outside, 0, z)
    u = a * z
    log_w = z * log1p_ratio_minus_1_to_0(u)
    w = jnp.where(outside, 0, exp_to_88(log_w))
    return w, w * u / (1 + u)


_NEWTON_STEPS = 10  # Above alpha = 2 it may stall at the edge of the support.


def _bracket(d: Array, a: Array, axes: Axes) -> tuple[Array, Array]:
    """Enclose the depth at which log Σw = depth, by Newton's method, then bisection."""
    eps = float(jnp.finfo(d.dtype).eps)

    def step(state: tuple[Any, Array, Array, Array]) -> tuple[Any, Array, Array, Array]:
        count, depth, low, high = state
        w, dw = _weights(d, a, depth)
        total = at_least(plain_sum(w, axes), 1)
        excess = log(total) - depth
        # The excess falls with slope -1 or steeper, so the root is at most that far.
        low = jnp.maximum(low, depth + jnp.minimum(excess, 0))
        high = jnp.minimum(high, depth + jnp.maximum(excess, 0))
        newton = depth + excess / (1 - plain_sum(dw, axes) / total)
        trusted = (count < _NEWTON_STEPS) & (low <= newton) & (newton <= high)
        return count + 1, jnp.where(trusted, newton, (low + high) / 2), low, high

    def wide(state: tuple[Any, Array, Array, Array]) -> Array:
        _, _, low, high = state
        return high - low > 4 * eps * (1 + high)

    zero = jnp.zeros_like(plain_sum(d, axes) + a)
    deepest = log(at_least(plain_sum(jnp.ones_like(d), axes), 1))
    # A depth is below 2⁵, and must be halved down to 4 eps.
    most = _NEWTON_STEPS + jnp.finfo(d.dtype).nmant + 3
    _, _, low, high = _search(step, wide, (0, zero, zero, zero + deepest), most)
    margin = 2 * eps * (1 + high)
    return at_least(low - margin, 0), high + margin


def _entmax_value(d: Array, a: Array, axes: Axes) -> Array:
    # The ends hold a little too much and too little. Mixing them gives the shortfall
    # to the entries that differ: near the support's edge, no depth resolves those.
    over, under = (
        _weights(d, a, end)[0] * exp_to_88(-end) for end in _bracket(d, a, axes)
    )
    gap = over - under
    mix = share(1 - plain_sum(under, axes), jnp.abs(plain_sum(gap, axes)))
    p = under + jnp.clip(mix, 0, 1) * gap
    return share(p, careful_sum(p, axes))


def _entmax_rule(args: list[Any], p: Array, tangents: Tangents) -> Array:
    _, a, axes = args
    log_p = log(jnp.where(p == 0, 1, p))
    tangent = tangents[0][0] if 0 in tangents else jnp.zeros_like(p)
    if 1 in tangents:
        # On the support, (p^a - 1) / a is d minus a constant. So moving a acts as
        # moving d by the derivative of that in a, which is finite at a = 0.
        tangent -= log_p * log_p * exprel_slope_nonpositive(a * log_p) * tangents[1][0]
    # Above alpha = 2 a weight grows without end at the support's edge. Once it dwarfs
    # the others its size cancels, so it is capped where its inverse is still held.
    cap = math.log(jnp.finfo(p.dtype).max) / 2
    weights = jnp.where(p == 0, 0, jnp.exp(at_most((1 - a) * log_p, cap)))
    return _tangent(weights, tangent, axes)


_Alpha = Annotated[ArrayLike, Domain("from 1 to 8", lambda v: (v >= 1) & (v <= 8))]


@activation(
    claims=Claims(
        formula="max(0, (alpha − 1) x − τ)^(1 / (alpha − 1)), "
        "with τ such that the row sums to 1"
    ),
    keeps="residuals",
)
def entmax(
    x: ArrayLike, alpha: _Alpha = 1.5, axis: Axis = -1, where: Mask = None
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
    p = with_rule(
        _entmax_value, _entmax_rule, [d, jnp.asarray(alpha - 1, d.dtype), axes]
    )
    return masked(p, where, 0)
