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


def widened(body: Kernel, inputs: Sequence[Array], recompute: bool = True) -> Array:
    """Run `body` on the inputs in their working dtype, and round its result."""
    work = working_dtype(jnp.result_type(*inputs))

    def wide(*inputs: Array) -> Array:
        y = body(*(backend.barrier(backend.cast(x, work)) for x in inputs))
        return backend.barrier(y.astype(work))

    return round_like(recomputed(wide, *inputs) if recompute else wide(*inputs), inputs)


def round_like(y: Array, inputs: Sequence[Array]) -> Array:
    """Round `y` to the dtype of `inputs`, weakly typed if they all are."""
    dtype = jnp.result_type(*inputs)
    if y.dtype != dtype and not has_inf(dtype):
        # A type without inf would turn an overflow into NaN.
        largest = float(jnp.finfo(dtype).max)
        y = straight_through(jnp.clip(y, -largest, largest), y)
    y = backend.cast(y, dtype)
    if not all(x.weak_type for x in inputs):
        return y
    # No cast restores a weak type, but an update keeps that of its operand.
    layout = jax.typeof(y).sharding
    return jnp.zeros_like(inputs[0], shape=y.shape).at[...].set(y, out_sharding=layout)
