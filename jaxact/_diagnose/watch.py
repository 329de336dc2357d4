"""While `diagnose` traces a model, mark each activation with what is to be measured."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxact._activations import DEFINITIONS, alpha_dropout, glu, sigmoid
from jaxact._core.activation import watcher
from jaxact._core.definition import Definition
from jaxact._core.inputs import as_float
from jaxact._core.naming import call_by_name
from jaxact._core.precision import working_dtype
from jaxact._core.roles import Role
from jaxact._diagnose.tails import Tails, find_tails
from jaxact._jaxpr import programs
from jaxact._jaxpr.fingerprint import Key, fingerprint
from jaxact._jaxpr.primitives import marker_primitive
from jaxact._jaxpr.state import untraced
from jaxact._probe.elementwise import is_elementwise, shortened
from jaxact._probe.run import value_and_slope
from jaxact._probe.target import Activation


def _refuse_derivative(name: str) -> NoReturn:
    raise NotImplementedError(
        f"diagnose cannot measure {name}, because the model differentiates through it. "
        "Diagnose the forward pass alone, or call jaxact.activation_stats inside the "
        "training step."
    )


# Its operands are an activation's output, input and slope, and then its `Tails`.
marker = marker_primitive(_refuse_derivative)


def watch(
    definition: Definition, run: Callable[..., Array], /, *args: Any, **kwargs: Any
) -> Array:
    """Call an activation, and mark its result. Those inside it get no marks."""
    function = definition.function
    along_rows = definition.having(Role.AXIS) and function is not glu
    if along_rows or function is alpha_dropout or not definition.has_units:
        return run(*args, **kwargs)
    given = definition.bind(*args, **kwargs)
    arrays = {n: v for n, v in given.items() if hasattr(v, "dtype")}
    others = tuple((n, v) for n, v in given.items() if n not in arrays)
    # What a function that was passed closes over may change, so it is never cached.
    read = _read if any(callable(v) for _, v in others) else _cached_read
    with watcher(None):
        if (reading := read(definition, others, arrays)) is not None:
            y = run(*args, **kwargs)
            aligned = (lax.broadcast_to_rank(v, y.ndim) for v in reading)
            marked: Array = marker.bind(y, *aligned, name=definition.name)
            return marked
    return run(*args, **kwargs)


def _read(
    definition: Definition, others: tuple[tuple[str, Any], ...], arrays: dict[str, Any]
) -> tuple[Array, ...] | None:
    """The input, the slope and the tails; None if the function is not elementwise."""
    given = definition.defaults | arrays | dict(others)
    source, *scaled = definition.inputs
    x = as_float(given[source])

    def unit(x: Array) -> Array:
        """For a gated unit, the gate's own activation."""
        named = arrays | dict(others) | dict.fromkeys(scaled, 1.0) | {source: x}
        y: Array = call_by_name(definition.function, definition.signature, named)
        return y

    f: Activation = unit
    if definition.function is glu:
        f, x = sigmoid, jnp.split(x, 2, given["axis"])[1]
    is_built_in = DEFINITIONS.get(definition.name) is definition
    if not is_built_in and not is_elementwise(f, x):
        return None
    return x, value_and_slope(f, x)[1], *_tails(f, x)


_cached_read = jax.jit(_read, static_argnums=(0, 1))


def _tails(f: Activation, x: Array) -> Tails:
    like = shortened(f, x.astype(working_dtype(x.dtype)), 1)
    jaxpr = programs.trace(functools.partial(value_and_slope, f), like)
    if like.size > 1 or jaxpr.consts:
        return find_tails(f, like)
    return _constant_tails(Key(fingerprint(jaxpr), f), like.shape, like.dtype)


@functools.lru_cache(maxsize=256)
def _constant_tails(key: Key, shape: tuple[int, ...], dtype: Any) -> Tails:
    """Searched once, so that the compiled program holds just three numbers."""
    with untraced():
        found = jax.jit(lambda: find_tails(key.alive, jnp.zeros(shape, dtype)))()
        tails: Tails = jax.device_get(found)
    return tails
