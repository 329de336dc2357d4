"""While a model is traced, let each jaxact activation declare itself with a marker.

The jit around its code does not tell enough. It holds neither the static arguments nor
a surrogate, and under `vmap` its operands and its result need not share one layout.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxact._activations import DEFINITIONS, alpha_dropout, glu, sigmoid, swiglu
from jaxact._core import backend
from jaxact._core.activation import watcher
from jaxact._core.definition import Definition
from jaxact._core.inputs import as_float
from jaxact._core.naming import call_by_name
from jaxact._core.roles import Role
from jaxact._jaxpr.primitives import marker_primitive
from jaxact._jaxpr.state import in_pallas_kernel
from jaxact._probe.elementwise import is_elementwise
from jaxact._rewrite.operations import DECLARED

# From a definition, the arguments of a call and its input, to arrays for the marker.
Reader = Callable[[Definition, dict[str, Any], Array], tuple[Array, ...]]


def refuse_derivative(name: str, **_: Any) -> NoReturn:
    raise NotImplementedError(
        f"jaxact cannot reach {name}, because the model differentiates through it. "
        "Pass the forward pass alone, and differentiate the function that you get, as "
        "in jax.grad(jaxact.swap(network))."
    )


# Its operands are an activation's output, its input, the array that it gates (or else
# its input again), and then whatever the watch reads.
marker = marker_primitive(refuse_derivative)


def own_unit(definition: Definition, given: dict[str, Any], x: Array) -> Array:
    """The function of a call at another input; for a gated unit, that of its gate."""
    if definition.function is glu:
        return sigmoid(x)
    source, *scaled = definition.inputs
    named = given | dict.fromkeys(scaled, 1.0) | {source: x}
    if definition.function is swiglu:  # Its limit would clip an `up` of 1.
        named |= {"up": 0.0, "offset": 1.0}
    y: Array = call_by_name(definition.function, definition.signature, named)
    return y


@dataclasses.dataclass(frozen=True)
class Watch:
    """A watcher that calls an activation and marks its result."""

    read: Reader | None = None

    def __call__(
        self,
        definition: Definition,
        run: Callable[..., Array],
        /,
        *args: Any,
        **kw: Any,
    ) -> Array:
        if in_pallas_kernel():
            return backend.pinned(run)(*args, **kw)
        function = definition.function
        built_in = DEFINITIONS.get(definition.name) is definition
        along_rows = definition.having(Role.AXIS) and function is not glu

        def whole() -> Array:
            """The activations inside it get no marks."""
            with watcher(None), jax.named_scope(DECLARED):
                return run(*args, **kw)

        if along_rows or function is alpha_dropout or not definition.has_units:
            return whole() if built_in else run(*args, **kw)
        given = definition.bind(*args, **kw)
        inputs = [as_float((definition.defaults | given)[n]) for n in definition.inputs]
        with watcher(None):
            is_layer = built_in or is_elementwise(
                lambda x: own_unit(definition, given, x), inputs[0]
            )
        if not is_layer:
            return run(*args, **kw)
        y = whole()  # It comes first, to refuse an axis that cannot be halved.
        if function is glu:
            inputs = jnp.split(inputs[0], 2, given.get("axis", -1))[::-1]
        with watcher(None), jax.named_scope(DECLARED):
            reading = self.read(definition, given, inputs[0]) if self.read else ()
        operands = inputs[0], inputs[-1], *reading
        marked: Array = marker.bind(
            y,
            *(lax.broadcast_to_rank(v, y.ndim) for v in operands),
            name=definition.name,
            built_in=built_in,
            is_gated=len(inputs) > 1,
            domains=tuple(
                (name, definition.arguments[name].domain.description)
                for name in definition.parameters
            ),
        )
        return marked
