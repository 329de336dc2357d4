"""Measure an error in units in the last place, and choose the inputs to measure at.

Call these with float64 enabled.
"""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxact._core.precision import has_inf
from jaxact._probe.run import EVERYWHERE, Domain, Floats, in_batches, settings


def negligible(dtype: DTypeLike) -> float:
    """Below this an input or a result may count as zero: XLA flushes subnormals.

    Types with a short exponent get no allowance: float32 holds their subnormals.
    """
    info = jnp.finfo(dtype)
    return float(info.tiny) * 2.0**16 if info.nexp >= 8 else 0.0


def ulp(x: ArrayLike, dtype: DTypeLike) -> Array:
    """The spacing of `dtype` at `x`, in float64."""
    info = jnp.finfo(dtype)
    size = jnp.clip(
        jnp.abs(jnp.asarray(x, "float64")), float(info.tiny), float(info.max)
    )
    exponent = lax.bitcast_convert_type(size, "int64") >> 52 << 52
    return lax.bitcast_convert_type(exponent, "float64") * float(info.eps)


def error(
    actual: ArrayLike,
    true: ArrayLike,
    *,
    change: ArrayLike = 0.0,
    residual: ArrayLike = 0.0,
) -> Array:
    """The error of `actual` in ULP of its own dtype; inf for a wrong NaN.

    Args:
        actual: The computed result.
        true: The true result, in float64.
        change: How far the true result moves when the input moves by one ULP. Where
            that exceeds one ULP of the result, it is the unit instead.
        residual: What `true` lost in its rounding, for measuring float64 itself.
    """
    dtype = jnp.result_type(actual)
    info = jnp.finfo(dtype)
    # An overflow counts as the number after the largest.
    edge = float(info.max) + ulp(float(info.max), dtype) * int(has_inf(dtype))
    got = jnp.clip(jnp.asarray(actual).astype("float64"), -edge, edge)
    want = jnp.clip(jnp.asarray(true, "float64"), -edge, edge)

    unit = jnp.fmax(ulp(want, dtype), jnp.abs(change))
    distance = jnp.abs(got - want - jnp.where(jnp.abs(want) < edge, residual, 0))
    measured = jnp.where(distance == 0, 0, distance / unit)
    flushed = (jnp.abs(want) < negligible(dtype)) & (jnp.abs(got) <= negligible(dtype))
    same = (jnp.isinf(got) & (got == want)) | (jnp.isnan(got) & jnp.isnan(want))
    return jnp.where(
        flushed | same, 0, jnp.where(jnp.isnan(measured), jnp.inf, measured)
    )


def error_at(
    x: Array, actual: Array, true: Array, rate: ArrayLike = 0.0, rest: ArrayLike = 0.0
) -> Array:
    """`error` in units, given the `rate` at which the true result changes with `x`."""
    if actual.dtype == np.float64:
        # Down here one ULP is subnormal, and XLA would flush it to 0.
        is_small = (negligible(np.float64) <= abs(true)) & (abs(true) < 2.0**-900)
        lift = jnp.where(is_small, 2.0**100, 1)
        actual, true, rate, rest = (
            jnp.multiply(v, lift) for v in (actual, true, rate, rest)
        )
    return error(actual, true, change=rate * ulp(x, x.dtype), residual=rest)


_error_at = jax.jit(lambda *args: [error_at(*args)])


def measure(
    x: np.ndarray, actual: np.ndarray, true: Any, rate: Any = 0.0, rest: Any = 0.0
) -> Floats:
    """`error_at` on NumPy arrays of any size. With no `rate` it is in ULP."""
    arrays = np.broadcast_arrays(x, actual, true, rate, rest)
    with settings():
        errors: Floats = in_batches(_error_at, 2**14, *arrays)[0]
    return errors


def sweep(
    dtype: DTypeLike, size: int = 2**18, around: Iterable[float] = ()
) -> np.ndarray:
    """Finite inputs in ascending order, without the negligible ones other than 0.

    For a type of up to 16 bits these are all there are. For a wider one they are about
    `size` fixed draws: a quarter over the whole range, the rest where activations bend,
    and the nearest neighbours of each point in `around`.
    """
    dtype = np.dtype(dtype)
    unsigned = np.dtype(f"uint{8 * dtype.itemsize}")
    if dtype.itemsize <= 2:
        x = every_within(dtype, EVERYWHERE)
    else:
        rng, count = np.random.default_rng(0), size // 4
        largest = np.finfo(dtype).max
        signs = rng.choice([-1, 1], count)
        centers = np.array([1.0, -1.0, *around], dtype).view(unsigned).astype(object)
        steps = (centers[:, None] + np.arange(-3, 4)) % 2 ** (8 * dtype.itemsize)
        parts = [
            rng.integers(0, np.iinfo(unsigned).max, count, unsigned).view(dtype),
            signs * np.exp2(rng.uniform(-12, np.log2(np.log(largest) * 2), count)),
            rng.uniform(-20, 20, count),
            rng.uniform(-4, 4, count),
            steps.ravel().astype(unsigned).view(dtype),
            np.array([0, -largest, largest]),
        ]
        x = np.concatenate([part.astype(dtype) for part in parts])
    with np.errstate(invalid="ignore"):  # Signalling NaNs are among the bit patterns.
        wide = x.astype(np.float64)
    keep = np.isfinite(wide) & ((np.abs(wide) >= negligible(dtype)) | (wide == 0))
    return np.unique(wide[keep]).astype(dtype)


def every_within(dtype: np.dtype, domain: Domain) -> np.ndarray:
    """Every finite input of a narrow type in a domain, in the order of their bits."""
    x = np.arange(256**dtype.itemsize, dtype=f"uint{8 * dtype.itemsize}").view(dtype)
    with np.errstate(invalid="ignore"):  # Signalling NaNs are among them.
        wide = x.astype(np.float64)
    return np.asarray(x[np.isfinite(wide) & (domain[0] <= wide) & (wide <= domain[1])])


def sweep_within(dtype: DTypeLike, size: int, domain: Domain) -> np.ndarray:
    """The part of `sweep` in a domain. Evenly spaced inputs stand in for the rest."""
    x = sweep(dtype, size).astype(np.float64)
    low, high = np.clip(domain, x[0], x[-1])
    share = np.linspace(0, 1, np.count_nonzero((x < low) | (x > high)))
    x = np.r_[x, low * (1 - share) + high * share].astype(dtype).astype(np.float64)
    return np.unique(x[(domain[0] <= x) & (x <= domain[1])]).astype(dtype)
