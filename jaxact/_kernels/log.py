"""Logarithms. An older TPU's own are off by 4,000 ULP, and Pallas lacks log1p."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxact._core import backend
from jaxact._core.derivatives import derivatives
from jaxact._kernels import coefficients
from jaxact._kernels.arithmetic import at_least, at_most, polynomial


@derivatives(lambda x: 1 / (1 + x))
def log1p_0_to_1(x: Array) -> Array:
    """log(1 + x) for x in [0, 1]."""
    (terms,) = coefficients.LOG1P[x.dtype.name]
    return x + x * x * polynomial(terms[1:], x)


def log1p_ratio_minus_1_to_0(x: Array) -> Array:
    """log(1 + x) / x for x in (-1, 0]."""
    (terms,) = coefficients.LOG1P[x.dtype.name]
    near, far = at_least(x, -0.5), at_most(x, -0.5)
    # log(1 + x) = -log(1 + w), with w = -x / (1 + x). Below -0.5, 1 + x is exact.
    series = polynomial(terms, -near / (1 + near)) / (1 + near)
    return jnp.where(x < -0.5, log(1 + far) / far, series)


def _twice_atanh_to_a_third(s: Array) -> Array:
    """log((1 + s) / (1 - s)) for |s| ≤ 1/3. With s = (a - b) / (a + b), log(a / b)."""
    (terms,) = coefficients.ATANH[s.dtype.name]
    doubled = tuple(2 * term for term in terms[1:])
    return 2 * s + s * (s * s) * polynomial(doubled, s * s)


def _align_by_bits(a: Array, b: Array) -> tuple[Array, Array, Array]:
    info = np.finfo(a.dtype)
    a_bits, b_bits = (lax.bitcast_convert_type(v, f"int{info.bits}") for v in (a, b))
    # A float's bits are its logarithm to base 2, scaled and within 0.09. So with this
    # n, a / 2^n is within a factor 2^0.59 of b.
    n = (a_bits - b_bits + (1 << info.nmant - 1)) >> info.nmant
    scaled = lax.bitcast_convert_type(a_bits - (n << info.nmant), a.dtype)
    return scaled, b, n.astype(a.dtype)


def _align_by_doubling(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """Find n one binary digit at a time, by raising the smaller number."""
    rising = a < b
    low, high = jnp.where(rising, a, b), jnp.where(rising, b, a)
    ceiling, n = high * math.sqrt(2), jnp.zeros_like(low)
    for digit in reversed(range(np.finfo(a.dtype).nexp - 1)):
        raised = low * 2.0 ** (2**digit)
        fits = raised < ceiling
        low, n = jnp.where(fits, raised, low), jnp.where(fits, n + 2**digit, n)
    return (
        jnp.where(rising, low, a),
        jnp.where(rising, b, low),
        jnp.where(rising, -n, n),
    )


# Two numbers that are within a factor 2 of each other, and the whole number n for which
# a / b is exactly 2^n times their quotient.
_align = backend.either(cpu=_align_by_bits, portable=_align_by_doubling)


def log_ratio(a: Array, b: Array, gap: Array) -> Array:
    """log(a / b), given a - b too, which the caller may know better than a and b tell.

    The larger of a and b must be between 1/2 and 2⁶⁰. It has no derivative of its own.
    """
    above, below, n = _align(a, b)
    s = jnp.where(n == 0, gap, above - below) / (above + below)
    y = n * math.log(2) + _twice_atanh_to_a_third(s)
    least = at_most(a, b)
    # A subnormal counts as 0, and neither can be aligned. There the gap has the sign.
    end = jnp.where(least >= 0, gap * math.inf, math.nan)
    return jnp.where(least >= float(np.finfo(a.dtype).tiny), y, end)


@derivatives(lambda x: 1 / x)
def _own_log(x: Array) -> Array:
    return log_ratio(x, jnp.ones_like(x), x - 1)


@derivatives(lambda x: 1 / (1 + x))
def _own_log1p(x: Array) -> Array:
    return log_ratio(1 + x, jnp.ones_like(x), x)


# Both hold for an x from 0 to 2⁶⁰. A CPU's own are accurate there, and faster.
log = backend.either(cpu=jnp.log, portable=_own_log)
log1p = backend.either(cpu=jnp.log1p, portable=_own_log1p)
