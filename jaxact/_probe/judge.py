"""Whether a result is right. Overflow, flushing and tolerance are judged here alone.

`audit` reads the errors and the counts from a `Verdict`. The checks give a tolerance,
`roughly` or `closely`, and read whether a result is beyond it.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxact._probe import ulp
from jaxact._probe.rounding import precision
from jaxact._probe.run import Floats, Mask, batched, in_batches, settings

_ROUNDINGS = 16  # ULP that a plain formula may lose, in any dtype
_LEAST_ROUGH = 1e-4  # It may cancel terms too, which shows in float32.
_NEAR_OVERFLOW = 1 / 8  # of the largest number. In 8 bits, 16 ULP would be all of it.
_CROSSING = 2.0**-20  # A result so near a zero, relative to x, may fairly be 0.
_SURELY_SOUND = 8  # ULP, below which a result is neither lost nor near an overflow


class Truth(NamedTuple):
    """One order of derivative at some inputs, in float64.

    Attributes:
        result: The true result. NaN means that it is undefined, or not known.
        rate: How fast it changes with x, which sets the size of a unit.
        rest: What `result` lost in its rounding.
    """

    result: Any
    rate: Any = 0.0
    rest: Any = 0.0


class Verdict(NamedTuple):
    """An entry for each input.

    Attributes:
        ulp: The error, which is 0 where there is no evidence and inf for a wrong NaN.
        units: The same, allowing for the rounding of the input.
        is_far: The error is beyond the tolerance.
        is_nonfinite: It is NaN, or infinite with no true overflow or pole.
        is_lost: It is 0 although the dtype holds the true result.
        is_unverified: The truth is no evidence: it is NaN, or it alone has overflowed.
    """

    ulp: Any
    units: Any
    is_far: Any
    is_nonfinite: Any
    is_lost: Any
    is_unverified: Any


def is_negligible(x: np.ndarray) -> Mask:
    """Which inputs may count as 0, and are not. XLA would flush some in the test."""
    size = abs(x.astype(np.float64))
    return np.asarray((size > 0) & (size < ulp.negligible(x.dtype)))


def judge(
    x: Array,
    actual: Array,
    truth: Truth,
    at_zero: Any,
    may_flush: Any,
    tolerance: Any = 0.0,
) -> Verdict:
    """Hold `actual` to the truth. It and `x` have the dtype under test.

    Args:
        at_zero: The result at 0, which a negligible input may give in place of its own.
        may_flush: `is_negligible(x)`.
        tolerance: The distance from the truth that `is_far` allows.
    """
    info, (true, rate, rest) = jnp.finfo(x.dtype), truth
    wide, got = x.astype("float64"), actual.astype("float64")
    is_as_at_zero = (actual == at_zero) | (jnp.isnan(actual) & jnp.isnan(at_zero))
    is_flushed = may_flush & is_as_at_zero
    is_unverified = jnp.isnan(true) | (jnp.isinf(true) & jnp.isfinite(got))
    counts = ~is_flushed & ~is_unverified

    # Rounding may carry a result from just below the largest number to inf.
    margin = min(_ROUNDINGS * float(info.eps), _NEAR_OVERFLOW) * float(info.max)
    overflows = jnp.sign(got) * true > float(info.max) - jnp.fmax(margin, tolerance)
    may_be_infinite = overflows | jnp.isnan(true)  # A pole has no value.

    is_held = abs(true) >= max(ulp.negligible(x.dtype), float(info.smallest_subnormal))
    is_crossing = abs(true) < _CROSSING * abs(wide * rate)
    return Verdict(
        ulp=jnp.where(counts, ulp.error_at(x, actual, true, 0.0, rest), 0),
        units=jnp.where(counts, ulp.error_at(x, actual, true, rate, rest), 0),
        is_far=counts & (ulp.error(actual, true, change=tolerance) > 1),
        is_nonfinite=~is_flushed
        & (jnp.isnan(got) | (jnp.isinf(got) & ~may_be_infinite)),
        is_lost=counts & (got == 0) & is_held & ~is_crossing,
        is_unverified=is_unverified,
    )


def is_surely_within(actual: Array, true: Array, units: Array) -> Array:
    """Where `judge` would find no fault, and no error above `units`.

    It takes a third of the time. It underrates each ULP, and so leaves some in doubt.
    """
    half_ulp = float(jnp.finfo(actual.dtype).eps) / 2 * abs(true)
    allowed = jnp.minimum(units, _SURELY_SOUND) * half_ulp
    is_flushed = (abs(true) < ulp.negligible(actual.dtype)) & (actual == 0)
    return (abs(actual.astype("float64") - true) <= allowed) | is_flushed


@jax.jit
def _stacked(
    x: Array, actual: Array, may_flush: Array, tolerance: Array, *truth: Array
) -> list[Array]:
    found = judge(x, actual, Truth(*truth), actual, may_flush, tolerance)
    return [row.astype("float64") for row in found]


def judged(
    dtype: DTypeLike, x: Floats, actual: Floats, truth: Truth, tolerance: Any = 0.0
) -> Verdict:
    """`judge` on NumPy arrays that broadcast. It passes over a negligible input."""
    with settings():
        x, actual = (np.asarray(v).astype(dtype) for v in (x, actual))
        wide = (np.asarray(v, np.float64) for v in (tolerance, *truth))
        arrays = np.broadcast_arrays(x, actual, is_negligible(x), *wide)
        rows = in_batches(_stacked, 2**12, *arrays)
    return Verdict(*rows[:2], *rows[2:].astype(bool))


def roughly(dtype: DTypeLike, epsilon: float, true: Floats, size: Any) -> Floats:
    """The tolerance for a run in a narrow `dtype`. Its accuracy is `audit`'s subject.

    Args:
        epsilon: The precision of the narrowest float that the function rounds to.
        size: That of the terms which may cancel.
    """
    info = jnp.finfo(dtype)
    share = max(_ROUNDINGS * max(float(info.eps), epsilon), _LEAST_ROUGH)
    return np.asarray(share * np.fmax(abs(true), size) + float(info.tiny))


def closely(
    epsilon: float, x: Floats, truth: Truth, size: Any, share: float = 1e-6
) -> Floats:
    """The tolerance for a run in float64, which shows a mistake in a formula.

    That is `share` of the result, a thousandth of that of `size` in a flat tail, and
    the rounding of terms as large as x.
    """
    terms = abs(truth.result) + abs(x * truth.rate) + size * (1 + abs(x))
    rounding = precision(epsilon) * terms
    return np.asarray(share * (abs(truth.result) + size / 1000) + rounding)


def spacing(y: Floats | float, dtype: np.dtype) -> Floats:
    """One ULP of `dtype` at `y`."""
    found = batched(_spacing(dtype), np.float64)(np.asarray(y, np.float64))[0]
    return np.asarray(found)


@functools.cache
def _spacing(dtype: np.dtype) -> Any:
    return jax.jit(lambda y: [ulp.ulp(y, dtype)])
