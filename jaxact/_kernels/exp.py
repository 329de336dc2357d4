"""The exponential and its relatives, on float32 and float64.

A name says where a kernel holds, unless that is everywhere. The CPU form is plain
arithmetic, which XLA fuses into its neighbours and recomputes in the backward pass. An
accelerator has an instruction for it, which the portable form uses.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxact._core import backend
from jaxact._core.derivatives import Kernel, derivatives
from jaxact._kernels import coefficients
from jaxact._kernels.arithmetic import (
    Scalar,
    at_least,
    at_most,
    is_moderate,
    polynomial,
    times,
)

# ln 2 in two parts. The first has few enough bits that n times it is exact.
_LN2 = {
    "float32": (0.693359375, -2.1219444005469058e-4),
    "float64": (0.6931471803691238, 1.9082149292705877e-10),
}
# Past this e^-|x| is 0 even in float64. A clamp there keeps inf × 0 away.
UNDERFLOW = 750.0


def _reduce(x: Array, exact: bool) -> tuple[Array, Array, tuple[float, ...]]:
    """Write e^x as 2^n e^r, with |r| < 0.35. Return 2^n, r and (e^r - 1) / r's terms.

    x must not be above the logarithm of the largest number. Unless `exact`, a float32
    r may be off by a rounding of x, which saves a step.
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


def _exp_by_bits(x: Array, exact: bool) -> Array:
    power, r, terms = _reduce(x, exact and not backend.rounds_to_16_bits())
    return power * polynomial((1, *terms), r)


_exp = backend.either(cpu=_exp_by_bits, portable=lambda x, exact: jnp.exp(x))
# The bits of 2^n end at inf. A larger n would spill into the sign.
_capped = backend.either(
    cpu=lambda x: at_most(x, np.finfo(x.dtype).maxexp * math.log(2)),
    portable=lambda x: x,
)


@derivatives(lambda x: exp(x))
def exp(x: Array) -> Array:
    """e^x. It may already be inf within a factor √2 of the largest number."""
    return _exp(_capped(x), True)


@derivatives(lambda x: whole_exp(x))
def whole_exp(x: Array) -> Array:
    """`exp` up to the largest number, where JAX 0.10's own is off by 5.5 ULP too."""
    last = x > math.log(jnp.finfo(x.dtype).max / 2)
    y = _exp(_capped(jnp.where(last, x - 1, x)), True)
    return jnp.where(last, y * math.e, y)


@derivatives(lambda x: quick_exp(x))
def quick_exp(x: Array) -> Array:
    """`exp` of a point within one ULP of x: for slopes, and for a rounded x."""
    return _exp(_capped(x), False)


@derivatives(lambda x: exp_to_88(x))
def exp_to_88(x: Array) -> Array:
    """`exp` for x ≤ 88, which saves a step."""
    return _exp(x, True)


@derivatives(lambda x: quick_exp_to_88(x))
def quick_exp_to_88(x: Array) -> Array:
    """`quick_exp` for x ≤ 88."""
    return _exp(x, False)


def scaled_tail(f: Kernel, u: Array, a: Scalar, b: Scalar = 1.0) -> Array:
    """a · b · f(u), also where only f underflows. Far to the left, f(u) must be e^u.

    There it multiplies by e^(u/4) four times. The selections keep the factors apart.
    """
    if is_moderate(a) and is_moderate(b):
        return a * b * f(u)
    far = u < 0.9 * math.log(np.finfo(u.dtype).tiny)
    y = f(jnp.where(far, u / 4, u))
    rest = jnp.where(far, times(times(b, y), y), b)
    return times(jnp.where(far, times(times(a, y), y), times(a, y)), rest)


def _expm1_reduced(r: Array, terms: tuple[float, ...]) -> Array:
    return r + r * r * polynomial(terms[1:], r)


def _parts_by_bits(x: Array) -> tuple[Array, Array]:
    power, r, terms = _reduce(x, exact=False)
    return power, power * _expm1_reduced(r, terms)


def _parts_by_series(x: Array) -> tuple[Array, Array]:
    # The polynomial reaches ln 2 / 2 to either side of 0, and of ln 2.
    doubled, far = x > math.log(2) / 2, jnp.abs(x - math.log(2) / 2) > math.log(2)
    r = jnp.where(doubled, x - math.log(2), x)
    rest = _expm1_reduced(r, coefficients.EXPM1[x.dtype.name][0])
    power = jnp.where(doubled, 2, jnp.ones_like(x))
    return jnp.where(far, jnp.exp(x), power), jnp.where(far, 0, power * rest)


# Two terms that add up to e^x, for x ≤ 88, and have no derivative. Where e^x is near
# 1 or 2 the first is exactly that, so subtracting it cancels nothing.
exp_in_parts = backend.either(cpu=_parts_by_bits, portable=_parts_by_series)


def _expm1_by_bits(x: Array) -> Array:
    # Where the reduction is inexact, e^x is too small for that to show.
    power, rest = _parts_by_bits(x)
    return rest + (power - 1)


def _expm1_by_series(x: Array) -> Array:
    # Below -ln 2 the exponential is under 1/2, so subtracting 1 cancels nothing.
    near = at_least(x, -math.log(2))
    series = near + near * near * exp_remainder_minus_1_to_0(near)
    return jnp.where(x < near, jnp.exp(x) - 1, series)


_expm1 = backend.either(cpu=_expm1_by_bits, portable=_expm1_by_series)


@derivatives(quick_exp_to_88)
def expm1_nonpositive(x: Array) -> Array:
    """e^x - 1 for x ≤ 0."""
    return _expm1(x)


def exp_remainder_minus_1_to_0(x: Array) -> Array:
    """(e^x - 1 - x) / x² for x in [-1, 0], where the subtraction would cancel."""
    (terms,) = coefficients.EXP_REMAINDER[x.dtype.name]
    return polynomial(terms, x)


def exprel_slope_nonpositive(x: Array) -> Array:
    """The derivative of (e^x - 1) / x, for finite x ≤ 0."""
    near, far = at_least(x, -1), at_most(x, -1)
    series = 1 + (near - 1) * exp_remainder_minus_1_to_0(near)
    direct = (far * exp_to_88(far) - expm1_nonpositive(far)) / (far * far)
    return jnp.where(x < -1, direct, series)
