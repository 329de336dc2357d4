"""From a name or a callable to its formula over the real numbers."""

import math
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxact._activations import DEFINITIONS
from jaxact._core.activation import watcher
from jaxact._core.backend import portable
from jaxact._core.definition import Definition
from jaxact._core.roles import Role
from jaxact._exact.lowering import NoRule, lower
from jaxact._exact.nodes import Node, X, variable
from jaxact._jaxpr import programs
from jaxact._probe.run import settings

_JNP = types.SimpleNamespace(**vars(jnp), erf=lax.erf)


class Formula(NamedTuple):
    """What a function means.

    Attributes:
        root: Its value, or None if some part has no exact rule.
        obstacle: That part.
        has_surrogate: Whether it passes a surrogate to `jaxact.step`.
    """

    root: Node | None
    obstacle: str
    has_surrogate: bool


def parameter(name: str) -> Node:
    return variable(f"{name}=")  # So that one may be called x.


def formula(fn: Callable[..., Any], *parameters: str) -> Formula:
    """Trace an elementwise function in float64, with these keywords as variables."""
    surrogates: list[Any] = []

    def by_definition(
        definition: Definition, run: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> Any:
        # Only jaxact's own are tested against their textbook formulas.
        if DEFINITIONS.get(definition.name) is not definition:
            return run(*args, **kwargs)
        given = definition.defaults | definition.bind(*args, **kwargs)
        surrogates.extend(
            given[n] for n in definition.having(Role.FUNCTION) if given[n]
        )
        if definition.having(Role.AXIS) or not definition.claims[0].textbook:
            return run(*args, **kwargs)
        return _textbook(definition, given)

    def called(x: jax.Array, *values: jax.Array) -> jax.Array:
        return jnp.asarray(fn(x, **dict(zip(parameters, values, strict=True))))

    with settings(on_host=True):
        with watcher(by_definition), portable():  # A bit trick has no exact meaning.
            jaxpr = programs.trace(called, np.zeros(1), *np.zeros(len(parameters)))
        try:
            root, obstacle = lower(jaxpr, X, *map(parameter, parameters)), ""
        except NoRule as error:
            root, obstacle = None, str(error)
    return Formula(root, obstacle, bool(surrogates))


def _textbook(definition: Definition, given: dict[str, Any]) -> jax.Array:
    inputs = [jnp.asarray(given[name]) * 1.0 for name in definition.inputs]
    options = {n: given[n] for n in definition.having(Role.FLAG, Role.STATIC)}
    valid: Any = True
    for name in definition.parameters:
        # As arrays, so that Python rounds no product of two parameters.
        options[name] = None if given[name] is None else jnp.asarray(given[name], float)
        if isinstance(given[name], jax.core.Tracer):
            domain = definition.arguments[name].domain
            valid &= domain.holds(given[name])
    for name in definition.parameters:
        if (low := definition.arguments[name].domain.not_below) is not None:
            valid &= options[low] <= options[name]
    textbook: Any = definition.claims[0].textbook
    y = jnp.where(valid, textbook(_JNP, *inputs, **options), math.nan)
    return y.astype(jnp.result_type(*inputs))
