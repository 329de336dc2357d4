"""What the NNX and Linen layers share: their parameters and their mathematics."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxact._activations.exponential import xielu
from jaxact._activations.lookup import get
from jaxact._core import inputs as policy
from jaxact._core.precision import working_dtype

# Loosely typed, because Flax's wrappers return the value in a box with its metadata.
Initializer = Callable[..., Any]
Init = float | Initializer
XIELU_SHAPE = (1,)  # as in the checkpoints of transformers


def initializer(layer: str, name: str, init: Init) -> Initializer:
    """`init` itself, or the initializer that fills with that number."""
    if callable(init):
        return init
    policy.FINITE.check(layer, name, init)
    return jax.nn.initializers.constant(init)


def raw_initializer(name: str, init: Init, floor: float) -> Initializer:
    """The same for a raw value of XIELU, such that floor + softplus(raw) is `init`."""
    if callable(init):
        return init
    policy.FINITE.check("XIELU", "beta", floor)
    above = policy.Domain(f"above {floor}", lambda v: (v > floor) & (v < math.inf))
    above.check("XIELU", name, init)
    excess = init - floor
    return jax.nn.initializers.constant(excess + math.log(-math.expm1(-excess)))


def channel_shape(layer: str, num_features: int | None) -> tuple[int, ...]:
    if num_features is None:
        return ()
    is_int = isinstance(num_features, int | np.integer) and num_features is not True
    if not is_int or num_features < 1:
        raise ValueError(
            f"{layer}: `num_features` must be a positive int, or None for one shared "
            f"value, got {num_features!r}. The initial value is a keyword argument."
        )
    return (int(num_features),)


def per_channel(layer: str, value: Array, x: ArrayLike, axis: int) -> Array:
    """Shape a parameter so that it runs along `axis` of `x`."""
    policy.check_array(layer, "x", x)
    shape = jnp.shape(x)
    if value.ndim == 0:
        return value
    if not -len(shape) <= axis < len(shape) or value.shape != (shape[axis],):
        raise ValueError(
            f"{layer}: its parameter of shape {value.shape} does not fit axis {axis} "
            f"of an input of shape {shape}. Set `axis` to the axis of the channels, "
            "and `num_features` to its length."
        )
    return jnp.expand_dims(value, tuple(range(1, len(shape) - axis % len(shape))))


def raw_xielu(x: ArrayLike, raw_p: Array, raw_n: Array, beta: float) -> Array:
    """`xielu` from the stored values, whose softplus is taken in at least float32."""
    # Not jaxact's own softplus, which `diagnose` would take for a layer.
    alpha_p, excess = (
        jax.nn.softplus(raw.reshape(()).astype(working_dtype(raw.dtype)))
        for raw in (raw_p, raw_n)
    )
    return xielu(x, alpha_p, beta + excess, beta)


def check_rate(rate: float) -> None:
    get("alpha_dropout", rate=rate)
