"""How many operations the definition of a function takes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from jaxact._activations import DEFINITIONS
from jaxact._core.activation import watcher
from jaxact._core.backend import portable
from jaxact._core.definition import Definition
from jaxact._core.roles import Role
from jaxact._lookup import plain_form
from jaxact._probe.run import settings
from jaxact._probe.target import Activation

_SIZE = 1024


class Cost(NamedTuple):
    """XLA's count of operations for one float32 value."""

    flops: float
    transcendentals: float


def cost(fn: Activation) -> Cost:
    """Each of jaxact's functions counts as its formula, and not as its kernel."""
    with settings(x64=False), portable(), watcher(_by_definition):
        like = jax.ShapeDtypeStruct((_SIZE,), "float32")
        counts: Any = (
            jax.jit(lambda x: fn(x)).lower(like).compile().cost_analysis() or {}
        )
    return Cost(*(round(max(counts.get(key, 0), 0) / _SIZE, 1) for key in Cost._fields))


def _by_definition(
    definition: Definition, run: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    is_built_in = DEFINITIONS.get(definition.name) is definition
    if not is_built_in or definition.kind != "elementwise":
        return run(*args, **kwargs)
    given = definition.defaults | definition.bind(*args, **kwargs)
    options = definition.having(Role.PARAMETER, Role.FLAG, Role.STATIC)
    textbook = plain_form(definition.records[0], **{n: given[n] for n in options})
    return textbook(given[definition.inputs[0]])
