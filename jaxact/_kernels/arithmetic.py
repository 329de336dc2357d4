"""Clamps, products and quotients that stay right at the ends of a float's range."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxact._core import backend
from jaxact._kernels import coefficients

# A parameter is a Python number while it has its default, and otherwise an array.
Scalar = Array | float


def at_least(x: Array, low: Scalar) -> Array:
    """max(x, low), NaN kept. At a tie the slope is x's, where jnp.maximum halves it."""
    return jnp.where(x < low, low, x)


def at_most(x: Array, high: Scalar) -> Array:
    return jnp.where(x > high, high, x)


def clamp(x: Array, limit: Scalar) -> Array:
    return at_most(at_least(x, -limit), limit)


def clamp_anew(x: Array, limit: Scalar) -> Array:
    """`clamp` for a slope, in other words than its value's. This serves memory only.

    XLA's GPU compiler may store for the backward pass whatever the two have in common.
    """
    x = jnp.where(x <= -limit, -limit, x)
    return jnp.where(x >= limit, limit, x)


# A size, which is not negative, with the sign of x.
with_sign: Callable[[Array, Array], Array] = backend.either(
    cpu=jnp.copysign,
    portable=lambda size, x: jnp.where(jnp.less(x, 0), jnp.negative(size), size),
)


# For a quotient of at most 1, which an accelerator's inexact division may push past it.
at_most_one = backend.either(cpu=lambda q: q, portable=lambda q: at_most(q, 1))


def _bounded_quotient(part: Array, whole: Array) -> Array:
    size = jnp.abs(part)
    return with_sign(jnp.where(size == whole, 1, at_most_one(size / whole)), part)


# part / whole, for |part| ≤ whole. It never passes ±1, and reaches that if they tie.
fraction = backend.either(cpu=jnp.divide, portable=_bounded_quotient)


def is_moderate(scale: Scalar) -> bool:
    """Whether a scale is known to be near 1, so that it needs no guard.

    The limit keeps the error of an early underflow below what may count as zero.
    """
    return isinstance(scale, int | float) and 2**-4 <= abs(scale) <= 2**4


def times(x: Scalar, factor: Scalar) -> Array:
    """x · factor, where a factor of 0 gives 0 even if x is infinite."""
    if isinstance(factor, int | float) and factor != 0:
        return jnp.multiply(x, factor)
    return jnp.where((factor == 0) & (abs(x) == math.inf), 0, x) * factor


def over(x: Array, scale: Scalar) -> Array:
    """x / scale, for a positive scale.

    XLA multiplies by the reciprocal, which for the largest scales it flushes to 0. So
    both sides shrink first. The selection keeps the two factors from being merged.
    """
    if is_moderate(scale):
        return x / scale
    huge = scale > float(jnp.finfo(x.dtype).max) / 8
    x = jnp.where(huge & (jnp.abs(x) > 1), x / 8, x)
    return x / jnp.where(huge, scale / 8, scale)


def lost_in_division(u: Array, scale: Scalar) -> Array:
    """Where u = x / scale may underflow though x counts. A curve there is a line."""
    return (scale > 2**8) & (jnp.abs(u) < 2.0**-60)


def polynomial(terms: tuple[Scalar, ...], x: Array) -> Array:
    """Horner's rule, lowest power first."""
    result = terms[-1] * x + terms[-2]
    for term in terms[-3::-1]:
        result = result * x + term
    return result


def exact_near_zero(y: Array, x: Array, name: str) -> Array:
    """`y`, a function of x whose terms cancel at a zero, by a series near that zero.

    A 16-bit result is held to its own ULP, however small it is. An accelerator's `exp`
    and division are too inexact for that once the terms have cancelled.
    """
    if not backend.rounds_to_16_bits() or backend.current() is backend.Form.CPU:
        return y
    zero, terms = coefficients.ZEROS[name]
    offset = x - zero
    near = jnp.abs(offset) < coefficients.ZERO_REACH
    return jnp.where(near, polynomial(terms, jnp.where(near, offset, 0)), y)
