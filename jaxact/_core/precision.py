"""The dtype policy: compute in at least float32, and round once."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxact._core import backend
from jaxact._core.derivatives import Kernel, recomputed, straight_through


def working_dtype(dtype: DTypeLike) -> np.dtype:
    """The real type that computes with `dtype`."""
    return np.dtype(np.float64 if dtype in (np.float64, np.complex128) else np.float32)


def has_inf(dtype: DTypeLike) -> bool:
    return bool(np.isinf(np.array(np.inf).astype(dtype)))


def widened(
    body: Kernel, inputs: Sequence[Array], recompute: bool, along_rows: bool = False
) -> Array:
    """Run `body` on the inputs in their working dtype, and round its result.

    Args:
        recompute: Keep only the inputs for the backward pass.
        along_rows: It has sums, so it is left open to XLA's library for those.
    """
    dtype = jnp.result_type(*inputs)
    work = working_dtype(dtype)
    barrier: Kernel = jnp.asarray if along_rows else backend.barrier

    def wide(*inputs: Array) -> Array:
        y = body(*(barrier(backend.cast(x, work)) for x in inputs))
        return barrier(y.astype(work))

    with backend.rounding_to(None if dtype == work else dtype):
        y = recomputed(wide, *inputs) if recompute else wide(*inputs)
    return round_like(y, inputs, jnp.astype if along_rows else backend.cast)


def round_like(y: Array, inputs: Sequence[Array], cast: Kernel = backend.cast) -> Array:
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
