"""The primitives that jaxact adds to JAX. None is in the portable form of a value."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir


def cast_primitive(on_cpu: Callable[..., Array]) -> Callable[..., Array]:
    """`astype` that is compiled as `on_cpu(x, dtype)` for a CPU, transposed too."""

    def plainly(x: Array, dtype: np.dtype) -> Array:
        return x.astype(dtype)

    def cast(x: Array, dtype: np.dtype) -> Array:
        y: Array = primitive.bind(x, dtype=dtype)
        return y

    primitive = Primitive("jaxact_cast")
    primitive.def_impl(plainly)
    primitive.def_abstract_eval(lambda x, dtype: x.update(dtype=dtype, weak_type=False))
    ad.deflinear2(
        primitive, lambda cotangent, x, dtype: [cast(cotangent, x.aval.dtype)]
    )
    batching.defvectorized(primitive)
    for platform, rule in (None, plainly), ("cpu", on_cpu):
        lowering = mlir.lower_fun(rule, multiple_results=False)
        mlir.register_lowering(primitive, lowering, platform=platform)
    return cast


def selection_primitive(fill: float) -> Callable[[Array, Array], Array]:
    """`where(mask, t, fill)` for a `fill` of ±0, which its transpose uses too."""

    def plainly(mask: Array, t: Array) -> Array:
        return jnp.where(mask, t, fill)

    primitive = Primitive("jaxact_select")
    primitive.def_impl(plainly)
    primitive.def_abstract_eval(lambda mask, t: t)
    ad.defjvp(primitive, None, lambda tangent, mask, t: primitive.bind(mask, tangent))
    ad.primitive_transposes[primitive] = lambda cotangent, mask, t: [
        None,
        primitive.bind(mask, ad.instantiate_zeros(cotangent)),
    ]
    batching.defbroadcasting(primitive)
    mlir.register_lowering(primitive, mlir.lower_fun(plainly, multiple_results=False))
    return primitive.bind


def marker_primitive(differentiated: Callable[..., Any]) -> Any:
    """A primitive that returns its first operand, and holds the rest for a reader.

    The operands have one rank. Under `vmap` they get the mapped axis first. If it is
    differentiated, it calls `differentiated` with its parameters.
    """

    def first(y: Any, *_: Any, **__: Any) -> Any:
        return y

    def batch(operands: Any, axes: Any, **params: Any) -> tuple[Array, int]:
        pairs = list(zip(operands, axes, strict=True))
        size = next(v.shape[axis] for v, axis in pairs if axis is not None)
        y, *rest = (
            jnp.expand_dims(v, 0) if axis is None else jnp.moveaxis(v, axis, 0)
            for v, axis in pairs
        )
        if y.shape[0] != size:
            y = jax.lax.broadcast(y[0], (size,))
        return primitive.bind(y, *rest, **params), 0

    primitive = Primitive("jaxact_marker")
    primitive.def_impl(first)
    primitive.def_abstract_eval(first)
    mlir.register_lowering(primitive, mlir.lower_fun(first, multiple_results=False))
    batching.primitive_batchers[primitive] = batch
    ad.primitive_jvps[primitive] = lambda *_, **params: differentiated(**params)
    return primitive
