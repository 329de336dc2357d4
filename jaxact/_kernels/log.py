"""Logarithms near 1. Pallas lacks XLA's own log1p, which also loses digits."""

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
    return jnp.where(x < -0.5, jnp.log(1 + far) / far, series)


def _twice_atanh_to_a_third(s: Array) -> Array:
    """log((1 + s) / (1 - s)) for |s| ≤ 1/3. With s = (a - b) / (a + b), log(a / b)."""
    (terms,) = coefficients.ATANH[s.dtype.name]
    doubled = tuple(2 * term for term in terms[1:])
    return 2 * s + s * (s * s) * polynomial(doubled, s * s)


def _log_ratio_by_bits(a: Array, b: Array, gap: Array) -> Array:
    info = np.finfo(a.dtype)
    a_bits, b_bits = (lax.bitcast_convert_type(v, f"int{info.bits}") for v in (a, b))
    # A float's bits are its logarithm to base 2, scaled and within 0.09. So with this
    # n, a / 2^n is within a factor 2^0.59 of b.
    n = (a_bits - b_bits + (1 << info.nmant - 1)) >> info.nmant
    scaled = lax.bitcast_convert_type(a_bits - (n << info.nmant), a.dtype)
    s = jnp.where(n == 0, gap, scaled - b) / (scaled + b)
    y = n.astype(a.dtype) * math.log(2) + _twice_atanh_to_a_third(s)
    least = at_most(a, b)
    # The bits of 0 or of a subnormal are no logarithm. There the gap has the sign.
    end = jnp.where(least >= 0, gap * math.inf, math.nan)
    return jnp.where(least >= float(info.tiny), y, end)


def _log_ratio_by_series(a: Array, b: Array, gap: Array) -> Array:
    # Beyond a ratio of 2 the logarithm is too large to show the quotient's rounding.
    near = 3 * jnp.abs(gap) < a + b
    quotient = jnp.where(near, gap, a) / jnp.where(near, a + b, b)
    return jnp.where(near, _twice_atanh_to_a_third(quotient), jnp.log(quotient))


# log(a / b), from a, b and a - b, which the caller may know better than a and b tell.
# The larger of a and b must be between 1/2 and 2⁶⁰. It has no derivative of its own.
log_ratio = backend.either(cpu=_log_ratio_by_bits, portable=_log_ratio_by_series)
