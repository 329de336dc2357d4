"""Snake: a line with a ripple on it."""

import math
from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core.activation import activation
from jaxact._core.claims import INF, rising
from jaxact._core.derivatives import derivatives, straight_through
from jaxact._core.roles import Domain
from jaxact._kernels import coefficients
from jaxact._kernels.arithmetic import (
    Scalar,
    at_least,
    at_most,
    clamp,
    over,
    polynomial,
    times,
)
from jaxact._kernels.sine import (
    finite,
    one_plus_sin_double,
    sin_double,
    sin_squared,
)

_NonZero = Annotated[
    ArrayLike, Domain("finite and not 0", lambda v: (v != 0) & (abs(v) < math.inf))
]


def _ripple(u: Array, a: Scalar, b: Scalar) -> Array:
    """a · b · sin²(u), also where the square would underflow; 0 unless u is finite."""
    flipped, first, second = sin_squared(u)
    # The selections keep a and b apart, whose product may overflow.
    left = jnp.where(flipped, a, a * first)
    right = b * jnp.where(flipped, 1 - first * second, second)
    found, s = jnp.where(jnp.abs(u) < math.inf, left * right, 0), jnp.sin(finite(u))
    return straight_through(found, (a * s) * (b * s))


def _by_alpha(x: Array, alpha: Scalar) -> Array:
    """(x sin(2u) - sin²(u) / alpha) / alpha, which near u = 0 is x² times a series."""
    u = times(x, alpha)
    # The difference cancels up to its zero at 1.17, where a unit is large enough.
    small = jnp.abs(u) < 1.1
    inverse = 1 / jnp.where(small, 1, alpha).astype(x.dtype)
    direct = (finite(x) * sin_double(u) - _ripple(u, 1, inverse)) * inverse
    near, angle = jnp.where(small, x, 0), jnp.where(small, u, 0)
    (terms,) = coefficients.SNAKE_BY_ALPHA[x.dtype.name]
    return jnp.where(small, near * (near * polynomial(terms, angle * angle)), direct)


@derivatives(lambda x, alpha: one_plus_sin_double(times(x, alpha)), _by_alpha)
def _snake(x: Array, alpha: Scalar) -> Array:
    """(u + sin²(u)) / alpha, with u = alpha · x."""
    u = x * alpha
    flipped, first, second = sin_squared(u)
    # Near u = -1 the sum cancels, so 1 - sin² must not be rounded first.
    total = jnp.where(flipped, (u + 1) - first * second, u + first * second)
    # Outside these angles the ripple is too small to change x, even in float64.
    shows = (jnp.abs(u) > 2.0**-60) & (jnp.abs(u) < 2.0**60)
    size = abs(alpha) if isinstance(alpha, float) else jnp.abs(alpha)
    return jnp.where(shows, over(jnp.sign(alpha) * total, size), x)


def _scaled(wave: Array, factor: Array, beta: Array) -> Array:
    """wave · factor / beta, for |wave| ≤ 1.

    A small beta divides the wave and a large one the factor, so that neither quotient
    overflows, or underflows while the result counts.
    """
    shrunk = over(factor, at_least(jnp.abs(beta), 1))
    return times(shrunk, wave * (1 / clamp(beta, 1)))


def _free_slope(x: Array, alpha: Scalar, beta: Array) -> Array:
    """1 + k sin(2u) with k = |alpha / beta|, or in a trough 1 - k + k (1 + sin(2u))."""
    # The ripple is even in alpha, so alpha may take the sign of beta.
    alpha = jnp.where((alpha < 0) == (beta < 0), alpha, -alpha).astype(x.dtype)
    u, size = times(x, alpha), jnp.abs(beta)
    # From k = 4 on, a trough is far below 0 and nothing cancels there.
    rate, lifted = at_most(jnp.abs(alpha), 4 * size), one_plus_sin_double(u)
    trough = over(size - rate, size) + over(rate, size) * lifted
    cancels = (lifted < 0.3) & (rate < 4 * size)
    return jnp.where(cancels, trough, 1 + _scaled(sin_double(u), alpha, beta))


@derivatives(
    _free_slope,
    lambda x, alpha, beta: _scaled(sin_double(times(x, alpha)), x, beta),
    lambda x, alpha, beta: -_ripple(times(x, alpha), 1 / beta, 1 / beta),
)
def _free_snake(x: Array, alpha: Scalar, beta: Array) -> Array:
    """Snake with a beta of its own."""
    return x + _ripple(x * alpha, 1, 1 / beta)


def _textbook(m: Any, x: Any, alpha: Any, beta: Any) -> Any:
    divisor = m.where(alpha == 0, 1.0, alpha) if beta is None else beta
    return x + m.sin(alpha * x) ** 2 / divisor


@activation(
    claims=rising(
        -INF,
        INF,
        formula="x + sin²(alpha · x) / beta, where beta defaults to alpha",
        textbook=_textbook,
        slopes=(1, 1),
        bounds=(3, 2, 4),
    ),
    on_complex=lambda x, alpha, beta: _textbook(jnp, x, alpha, beta),
)
def snake(x: ArrayLike, alpha: ArrayLike = 1.0, beta: _NonZero | None = None) -> Array:
    """x + sin²(alpha · x) / beta, which lets a network learn periodic signals.

    Without `beta` it never falls. At alpha = 0 it is then x, with no epsilon, and its
    derivative in alpha is x². The slope has no limit at ±inf, and is 1 there: its mean.

    Args:
        x: The input.
        alpha: The ripple's frequency; any finite number.
        beta: One over the ripple's height; finite and not 0. None means `alpha`. Both
            are the effective values, not the logarithms that a checkpoint may store.

    >>> print(f"{jaxact.snake(1.0):.5f} {jax.grad(jaxact.snake, 1)(3.0, 0.0):.1f}")
    1.70807 9.0

    Ziyin et al. (2020), arXiv:2006.08195.
    """
    return _snake(x, alpha) if beta is None else _free_snake(x, alpha, beta)
