"""What the NNX and Linen layers share: their parameters and their mathematics."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxact._activations import xielu
from jaxact._core import inputs
from jaxact._core.activation import activation
from jaxact._core.definition import Definition, definition_of
from jaxact._core.precision import working_dtype
from jaxact._core.roles import FINITE, REQUIRED, Domain
from jaxact._kernels.logistic import softplus
from jaxact._lookup import find, get
from jaxact._probe.target import lookup

# Loosely typed, because Flax's wrappers return the value in a box with its metadata.
Initializer = Callable[..., Any]
Init = ArrayLike | Initializer
Function = str | Callable[..., Any]
XIELU_SHAPE = (1,)  # as in the checkpoints of transformers


def initializer(
    layer: str, name: str, init: Init, domain: Domain = FINITE
) -> Initializer:
    """`init` itself, or the initializer that fills with that number."""
    if callable(init):
        return init
    init = inputs.as_parameter(layer, name, init)
    inputs.check_domain(layer, name, init, domain)
    return jax.nn.initializers.constant(init)


def _definition(fn: Function) -> Definition:
    """That of `fn`, which becomes an activation first if it is a plain function."""
    if isinstance(fn, str):
        return find(fn)[0]
    return definition_of(fn) or _wrapped(lookup(fn))


@functools.lru_cache(maxsize=64)  # Or each call would compile it anew.
def _wrapped(fn: Callable[..., Any]) -> Definition:
    found: Definition = vars(activation(fn))["definition"]
    return found


def initializers(
    layer: str, fn: Function, initial_values: Mapping[str, Init]
) -> dict[str, Initializer]:
    """One for each parameter to learn: those that are named, or else all."""
    d = _definition(fn)
    defaults = {n: d.defaults[n] for n in d.parameters if d.defaults[n] is not None}
    values = dict(initial_values or defaults)
    if not values or not values.keys() <= set(d.parameters):
        raise ValueError(
            f"{layer}: cannot learn {list(values) or 'anything'}. The numeric "
            f"parameters of {d.name} are {d.parameters}; fix any other argument "
            "beforehand, with jaxact.get or functools.partial."
        )
    if missing := [n for n in d.required if values.get(n, REQUIRED) is REQUIRED]:
        raise ValueError(
            f"{layer}: `{missing[0]}` of {d.name} has no default. Give it an initial "
            f"value: {layer}({d.name}, {missing[0]}=...)."
        )
    return {
        name: initializer(layer, name, init, d.arguments[name].domain)
        for name, init in values.items()
    }


def apply(
    layer: str,
    fn: Function,
    learned: Mapping[str, Array],
    axis: int,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Array:
    """Call `fn`, with each learned parameter running along `axis` of its input."""
    d = _definition(fn)
    source = d.inputs[0]
    x = d.signature.bind_partial(*args, **kwargs).arguments.get(source)
    shape = jnp.shape(inputs.as_array(layer, source, x))
    aligned = {n: _per_channel(layer, v, shape, axis) for n, v in learned.items()}
    return d.function(*args, **kwargs, **aligned)


def raw_initializer(name: str, init: Init, floor: float) -> Initializer:
    """The same for a raw value of XIELU, such that floor + softplus(raw) is `init`."""
    if callable(init):
        return init
    inputs.check_domain("XIELU", "beta", floor, FINITE)
    above = Domain(f"above {floor}", lambda v: (v > floor) & (v < math.inf))
    inputs.check_domain("XIELU", name, init, above)
    excess = float(np.asarray(init)) - floor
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


def _per_channel(layer: str, value: Array, shape: tuple[int, ...], axis: int) -> Array:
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
    alpha_p, excess = (
        softplus(raw.reshape(()).astype(working_dtype(raw.dtype)))
        for raw in (raw_p, raw_n)
    )
    return xielu(x, alpha_p, beta + excess, beta)


def check_rate(rate: float) -> None:
    get("alpha_dropout", rate=rate)
