"""Elementary kernels on float32 and float64, each with an exact derivative.

They are plain arithmetic, so XLA fuses them into their neighbours and recomputes them
in the backward pass, where it would store a built-in `exp`.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxact._core import coefficients
from jaxact._core.derivatives import derivatives

# ln 2 in two parts. The first has few enough bits that n times it is exact.
_LN2 = {
    "float32": (0.693359375, -2.1219444005469058e-4),
    "float64": (0.6931471803691238, 1.9082149292705877e-10),
}
# Past this e^-|x| is 0 even in float64. A clamp there keeps inf × 0 away.
UNDERFLOW = 750.0


def at_least(x: Array, low: Array | float) -> Array:
    """max(x, low), NaN kept. At a tie the slope is x's, where jnp.maximum halves it."""
    return jnp.where(x < low, low, x)


def at_most(x: Array, high: Array | float) -> Array:
    return jnp.where(x > high, high, x)


def clamp(x: Array, limit: Array | float) -> Array:
    return at_most(at_least(x, -limit), limit)


def times(x: Array, factor: Array | float) -> Array:
    """x · factor, where a factor of 0 gives 0 even if x is infinite."""
    return jnp.where((factor == 0) & (jnp.abs(x) == math.inf), 0, x) * factor


def polynomial(terms: tuple[Array | float, ...], x: Array) -> Array:
    """Horner's rule, lowest power first."""
    result = terms[-1] * x + terms[-2]
    for term in terms[-3::-1]:
        result = result * x + term
    return result


def _reduce(x: Array, exact: bool) -> tuple[Array, Array, tuple[float, ...]]:
    """Write e^x as 2^n e^r, with |r| < 0.35. Return 2^n, r and (e^r - 1) / r's terms.

    Unless `exact`, a float32 r may be off by a rounding of x, which saves a step.
    """
    info = np.finfo(x.dtype)
    bias = info.maxexp - 1
    # At this floor the exponent field is all zeros, so 2^n is exactly 0.
    x = at_least(x, -bias * math.log(2))
    # At this size one ULP is 1, so the sum rounds to a whole n and leaves n + bias in
    # the low bits, from where a shift makes it the exponent.
    shifter = 1.5 * 2.0**info.nmant + bias
    bits = lax.bitcast_convert_type(x * math.log2(math.e) + shifter, f"int{info.bits}")
    # n comes from the bits too: a compiler may fold (a + shifter) - shifter to a.
    n = (bits - x.dtype.type(shifter).view(bits.dtype)).astype(x.dtype)
    power = lax.bitcast_convert_type(bits << info.nmant, x.dtype)
    # One part can do in float32 only, where ln 2 happens to round very closely.
    for part in _LN2[x.dtype.name] if exact or info.bits == 64 else [math.log(2)]:
        x = x - n * part
    return power, x, coefficients.EXPM1[x.dtype.name][0]


def _exp(x: Array, exact: bool) -> Array:
    power, r, terms = _reduce(x, exact)
    return power * polynomial((1, *terms), r)


@derivatives(lambda x: exp(x))
def exp(x: Array) -> Array:
    """e^x for x up to `overflow`, where it is inf. It is exactly 0 if it underflows."""
    return _exp(x, exact=True)


@derivatives(lambda x: quick_exp(x))
def quick_exp(x: Array) -> Array:
    """`exp` of a point within one ULP of x: for slopes, and for a rounded x."""
    return _exp(x, exact=False)


def overflow(x: Array) -> float:
    return np.finfo(x.dtype).maxexp * math.log(2)


@derivatives(quick_exp)
def expm1(x: Array) -> Array:
    """e^x - 1 for x ≤ 0. Where r is inexact, e^x is too small for that to show."""
    power, r, terms = _reduce(x, exact=False)
    return power * (r + r * r * polynomial(terms[1:], r)) + (power - 1)


@derivatives(lambda x: 1 / (1 + x))
def log1p(x: Array) -> Array:
    """log(1 + x) for x in [0, 1]."""
    (terms,) = coefficients.LOG1P[x.dtype.name]
    return x + x * x * polynomial(terms[1:], x)


def log1p_ratio(x: Array) -> Array:
    """log(1 + x) / x for x in (-1, 0]. XLA's own log1p loses digits there."""
    (terms,) = coefficients.LOG1P[x.dtype.name]
    near, far = at_least(x, -0.5), at_most(x, -0.5)
    # log(1 + x) = -log(1 + w), with w = -x / (1 + x). Below -0.5, 1 + x is exact.
    series = polynomial(terms, -near / (1 + near)) / (1 + near)
    return jnp.where(x < -0.5, jnp.log(1 + far) / far, series)


def exp_remainder(x: Array) -> Array:
    """(e^x - 1 - x) / x² for x in [-1, 0], where the subtraction would cancel."""
    (terms,) = coefficients.EXP_REMAINDER[x.dtype.name]
    return polynomial(terms, x)


def exprel_slope(x: Array) -> Array:
    """The derivative of (e^x - 1) / x, for finite x ≤ 0."""
    near, far = at_least(x, -1), at_most(x, -1)
    series = 1 + (near - 1) * exp_remainder(near)
    return jnp.where(x < -1, (far * exp(far) - expm1(far)) / (far * far), series)
