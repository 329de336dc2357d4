"""A cast between bfloat16 and float32 that is faster than `astype` on the CPU.

The results are the same. But a loop that holds XLA's own conversion to bfloat16 gets
vectors of half the width, which costs a curved activation a third of its speed. The
cast is a primitive because the backward pass rounds too, and must transpose it.
"""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.interpreters import ad, batching, mlir
from jax.typing import DTypeLike

_PAIR = {np.dtype(jnp.bfloat16), np.dtype(np.float32)}


def cast(x: Array, dtype: DTypeLike) -> Array:
    """`x.astype(dtype)`, for any pair of types."""
    if {x.dtype, np.dtype(dtype)} != _PAIR:
        return x.astype(dtype)
    y: Array = _primitive().bind(x, dtype=np.dtype(dtype))
    return y


def _plainly(x: Array, *, dtype: np.dtype) -> Array:
    return x.astype(dtype)


def _by_bits(x: Array, *, dtype: np.dtype) -> Array:
    if dtype == np.float32:
        return x.astype(dtype)
    bits = lax.bitcast_convert_type(lax.reduce_precision(x, 8, 7), np.uint32)
    return lax.bitcast_convert_type((bits >> 16).astype(np.uint16), dtype)


@functools.cache
def _primitive() -> Any:
    from jax.extend.core import Primitive  # It takes as long to import as jaxact.

    primitive = Primitive("jaxact_cast")
    primitive.def_impl(_plainly)
    primitive.def_abstract_eval(lambda x, dtype: x.update(dtype=dtype, weak_type=False))
    ad.deflinear2(
        primitive, lambda cotangent, x, dtype: [cast(cotangent, x.aval.dtype)]
    )
    batching.defvectorized(primitive)
    for platform, rule in (None, _plainly), ("cpu", _by_bits):
        lowering = mlir.lower_fun(rule, multiple_results=False)
        mlir.register_lowering(primitive, lowering, platform=platform)
    return primitive
