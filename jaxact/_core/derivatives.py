"""Hand-written derivatives, for kernels that automatic differentiation gets wrong."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

Kernel = Callable[..., Array]


def select(mask: Array, tangent: Array) -> Array:
    """The tangent where a mask holds, else 0, even if it is inf or NaN there."""
    # Without the checkpoint, the backward pass would keep the zeros as an array. The
    # map is linear, so it is its own derivative, and only that can be transposed.
    keep = jax.checkpoint(lambda t: jnp.where(mask, t, 0), prevent_cse=False)
    selected: Array = jax.jvp(keep, (tangent,), (tangent,))[1]
    return selected


def _apply(partial: Array, tangent: Array) -> Array:
    return select(partial, tangent) if partial.dtype == bool else partial * tangent


def derivatives(*partials: Kernel) -> Callable[[Kernel], Kernel]:
    """Give a kernel one partial derivative for each of its arguments.

    A partial takes the kernel's arguments, and is differentiated in turn for higher
    orders. A boolean one stands for 0 or 1 and selects the tangent, so that an infinite
    cotangent stops at a plateau instead of becoming NaN.
    """

    def decorate(value: Kernel) -> Kernel:
        # jit traces each piece once, however many orders reuse it. The checkpoint stops
        # the scan of JAX 0.10 from hoisting each constant out as a full-size array.
        kernel = jax.custom_jvp(jax.jit(jax.checkpoint(value, prevent_cse=False)))
        traced = [jax.jit(partial) for partial in partials]

        def rule(args: tuple[Array, ...], tangents: Any) -> tuple[Array, Array]:
            terms = [
                _apply(partial(*args), tangent)
                for partial, tangent in zip(traced, tangents, strict=True)
                if not isinstance(tangent, SymbolicZero)
            ]
            return kernel(*args), functools.reduce(operator.add, terms)

        kernel.defjvp(rule, symbolic_zeros=True)
        return lambda x, *params: kernel(x, *(jnp.asarray(p, x.dtype) for p in params))

    return decorate


def flat(x: Array, *_: Array) -> Array:
    """The partial derivative that is 0 everywhere."""
    return jnp.zeros_like(x, dtype=bool)


@derivatives(flat, lambda exact, _: jnp.ones_like(exact))
def straight_through(exact: Array, smooth: Array) -> Array:
    """The value of `exact`, with the derivatives of `smooth`."""
    return exact
