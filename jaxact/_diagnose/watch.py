"""While `diagnose` traces a model, let each jaxact activation declare itself.

Its code is no plain formula, and it knows its own name, input and gate.
"""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxact._activations import DEFINITIONS, alpha_dropout, glu, sigmoid, swiglu
from jaxact._core.activation import watcher
from jaxact._core.definition import Definition
from jaxact._core.inputs import as_float
from jaxact._core.naming import call_by_name
from jaxact._core.roles import Role
from jaxact._diagnose.operations import DECLARED
from jaxact._diagnose.tails import tails_of
from jaxact._jaxpr.primitives import marker_primitive
from jaxact._probe.elementwise import is_elementwise
from jaxact._probe.run import value_and_slope
from jaxact._probe.target import Activation


def refuse_derivative(name: str, **_: Any) -> NoReturn:
    raise NotImplementedError(
        f"diagnose cannot measure {name}, because the model differentiates through it. "
        "Diagnose the forward pass alone, or call jaxact.activation_stats inside the "
        "training step."
    )


# Its operands are an activation's output, input and slope, and then its `Tails`.
marker = marker_primitive(refuse_derivative)


def watch(
    definition: Definition, run: Callable[..., Array], /, *args: Any, **kwargs: Any
) -> Array:
    """Call an activation, and mark its result. Those inside it get no marks."""
    function = definition.function
    built_in = DEFINITIONS.get(definition.name) is definition
    along_rows = definition.having(Role.AXIS) and function is not glu

    def whole() -> Array:
        with watcher(None), jax.named_scope(DECLARED):
            return run(*args, **kwargs)

    if along_rows or function is alpha_dropout or not definition.has_units:
        return whole() if built_in else run(*args, **kwargs)
    given = definition.bind(*args, **kwargs)
    x = as_float((definition.defaults | given)[definition.inputs[0]])
    if function is glu:
        whole()  # It refuses an axis that cannot be halved.
        x = jnp.split(x, 2, given.get("axis", -1))[1]
    arrays = {n: v for n, v in given.items() if hasattr(v, "dtype")}
    others = tuple((n, v) for n, v in given.items() if n not in arrays)
    # What a function that was passed closes over may change, so it is never cached.
    read = _read if any(callable(v) for _, v in others) else _cached_read
    with watcher(None), jax.named_scope(DECLARED):
        reading = read(definition, others, built_in, arrays, x)
    if reading is None:
        return run(*args, **kwargs)
    y = whole()
    aligned = (lax.broadcast_to_rank(v, y.ndim) for v in (x, *reading))
    marked: Array = marker.bind(y, *aligned, name=definition.name, built_in=built_in)
    return marked


def _read(
    definition: Definition,
    others: tuple[tuple[str, Any], ...],
    built_in: bool,
    arrays: dict[str, Any],
    x: Array,
) -> tuple[Array, ...] | None:
    """The slope and the tails; None if the function is not elementwise."""
    source, *scaled = definition.inputs

    def unit(x: Array) -> Array:
        """For a gated unit, the gate's own activation."""
        named = arrays | dict(others) | dict.fromkeys(scaled, 1.0) | {source: x}
        if definition.function is swiglu:  # Its limit would clip an `up` of 1.
            named |= {"up": 0.0, "offset": 1.0}
        y: Array = call_by_name(definition.function, definition.signature, named)
        return y

    f: Activation = sigmoid if definition.function is glu else unit
    if not built_in and not is_elementwise(f, x):
        return None
    flat, left, right = tails_of(f, x)
    # Where a domain ends, the NaN beyond it is no plateau.
    for low, high in (claims.domain for claims in definition.claims):
        left = left if low == -math.inf else jnp.full_like(left, -math.inf)
        right = right if high == math.inf else jnp.full_like(right, math.inf)
    return value_and_slope(f, x)[1], flat, left, right


_cached_read = jax.jit(_read, static_argnums=(0, 1, 2))
