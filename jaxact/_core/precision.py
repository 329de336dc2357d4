"""The dtype policy: compute in at least float32, and round once."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxact._core.derivatives import straight_through


def working_dtype(dtype: DTypeLike) -> np.dtype:
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)


def has_inf(dtype: DTypeLike) -> bool:
    return bool(np.isinf(np.array(np.inf).astype(dtype)))


def fence(x: Array) -> Array:
    """`x` itself, behind an operation that is free but that XLA does not see through.

    XLA merges constants across other operations, which changes the rounding. On the CPU
    it also hands the arithmetic next to a sum to a library that runs it unfused.
    """
    info = np.finfo(x.dtype)
    return lax.reduce_precision(x, info.nexp, info.nmant)


@jax.custom_jvp
def _to_bfloat16(y: Array) -> Array:
    """Round like `astype`, which would halve the width of XLA's loops on the CPU."""

    def by_bits(y: Array) -> Array:
        bits = lax.bitcast_convert_type(lax.reduce_precision(y, 8, 7), jnp.uint32)
        return lax.bitcast_convert_type((bits >> 16).astype(jnp.uint16), jnp.bfloat16)

    return lax.platform_dependent(y, cpu=by_bits, default=jnp.bfloat16)


_to_bfloat16.defjvps(lambda tangent, *_: tangent.astype(jnp.bfloat16))


def round_like(y: Array, inputs: Sequence[Array], by_bits: bool = True) -> Array:
    """Round `y` to the dtype of `inputs`, weakly typed if they all are."""
    dtype = jnp.result_type(*inputs)
    if y.dtype != dtype and not has_inf(dtype):
        # A type without inf would turn an overflow into NaN.
        largest = float(jnp.finfo(dtype).max)
        y = straight_through(jnp.clip(y, -largest, largest), y)
    by_bits = by_bits and dtype == jnp.bfloat16 and y.dtype != dtype
    y = _to_bfloat16(y) if by_bits else y.astype(dtype)
    if not all(x.weak_type for x in inputs):
        return y
    # No cast restores a weak type, but an update keeps that of its operand.
    return jnp.zeros_like(inputs[0], shape=y.shape).at[...].set(y)
