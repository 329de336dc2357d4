"""The dtype policy: compute in at least float32, and round once."""

from collections.abc import Callable, Sequence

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


def round_like(
    y: Array, inputs: Sequence[Array], cast: Callable[..., Array] = jnp.astype
) -> Array:
    """Round `y` to the dtype of `inputs`, weakly typed if they all are."""
    dtype = jnp.result_type(*inputs)
    if y.dtype != dtype and not has_inf(dtype):
        # A type without inf would turn an overflow into NaN.
        largest = float(jnp.finfo(dtype).max)
        y = straight_through(jnp.clip(y, -largest, largest), y)
    y = cast(y, dtype)
    if not all(x.weak_type for x in inputs):
        return y
    # No cast restores a weak type, but an update keeps that of its operand.
    layout = jax.typeof(y).sharding
    return jnp.zeros_like(inputs[0], shape=y.shape).at[...].set(y, out_sharding=layout)
