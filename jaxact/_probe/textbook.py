"""One of jaxact's activations as its definition, and not as the code that computes it.

A textbook formula says what the value is at each finite input. It does not say what
becomes of NaN, what the limit is where it gives inf / inf, or which slope a kink has.
"""

import functools
import math
import operator
import types
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxact._core.activation import watcher
from jaxact._core.definition import Definition
from jaxact._core.roles import Role
from jaxact._exact.lowering import with_no_rule
from jaxact._jaxpr import elementwise, programs

Arrays = dict[str, Array]  # The inputs and the traced parameters, by name.
_JNP = types.SimpleNamespace(**vars(jnp), erf=lax.erf)


def by_textbook(
    definition: Definition,
    run: Callable[..., Array],
    given: dict[str, Any],
    is_finite: bool,
) -> Array:
    """`run(**given)`, in float64. `is_finite` says that the inputs surely are."""
    traced = [n for n in definition.parameters if isinstance(given[n], jax.core.Tracer)]

    def code(arrays: Arrays) -> Array:
        with watcher(None):
            return run(**given | arrays)

    def plain(arrays: Arrays) -> Array:
        return _plain(definition, given | arrays, traced)

    @jax.custom_jvp
    def value(arrays: Arrays) -> Array:
        y = plain(arrays)
        return y if is_finite else _with_special_inputs(definition, given | arrays, y)

    @value.defjvp
    def _(primals: tuple[Arrays], tangents: tuple[Arrays]) -> tuple[Array, Array]:
        (arrays,), (along,) = primals, tangents
        ties, terms = _ties(plain, arrays), []
        for name in arrays:
            slope = _partial(plain, arrays, name)
            if ties:
                slope = jnp.where(_any(ties), _partial(code, arrays, name), slope)
            terms.append(slope * along[name])
        return value(arrays), functools.reduce(operator.add, terms)

    y: Array = value(
        {
            name: jnp.asarray(given[name], float)
            for name in (*definition.inputs, *traced)
        }
    )
    return y


def _any(tests: Iterable[Array]) -> Array:
    return functools.reduce(operator.or_, tests)


def _plain(definition: Definition, given: dict[str, Any], traced: list[str]) -> Array:
    """It is NaN where a traced parameter is outside its domain."""
    options = {n: given[n] for n in definition.having(Role.FLAG, Role.STATIC)}
    for name in definition.parameters:
        # As arrays, so that Python rounds no product of two parameters.
        options[name] = None if given[name] is None else jnp.asarray(given[name], float)
    valid = [definition.arguments[n].domain.holds(options[n]) for n in traced]
    for name in definition.parameters if traced else ():
        if (low := definition.arguments[name].domain.not_below) is not None:
            valid.append(options[low] <= options[name])
    textbook: Any = definition.claims[0].textbook
    y: Array = textbook(_JNP, *(given[name] for name in definition.inputs), **options)
    return jnp.where(_any(map(jnp.logical_not, valid)), math.nan, y) if valid else y


def _with_special_inputs(
    definition: Definition, given: dict[str, Any], y: Array
) -> Array:
    """At an infinite input, a formula that does not give NaN gives the limit."""
    inputs = [given[name] for name in definition.inputs]
    claims, defaults = definition.claims[0], definition.defaults
    has_defaults = all(given[n] is defaults[n] for n in definition.parameters)
    if not all(map(math.isinf, claims.domain)):
        limit = y
    elif claims.limits and has_defaults and len(inputs) == 1:
        limit = jnp.where(inputs[0] > 0, claims.limits[1], claims.limits[0])
    else:
        limit = with_no_rule(y, f"an infinite input to jaxact.{definition.name}")
    y = jnp.where(_any(map(jnp.isinf, inputs)) & jnp.isnan(y), limit, y)
    return jnp.where(_any(map(jnp.isnan, inputs)), math.nan, y)


def _partial(fn: Callable[[Arrays], Array], arrays: Arrays, name: str) -> Array:
    at, ones = arrays[name], jnp.ones_like(arrays[name])
    slope: Array = jax.jvp(lambda v: fn(arrays | {name: v}), (at,), (ones,))[1]
    return slope


def _ties(fn: Callable[[Arrays], Array], arrays: Arrays) -> list[Array]:
    """For each test in a formula, where its two sides are equal."""
    ties = []

    def watched(eqn: programs.Equation, operands: list[Any]) -> list[Any]:
        if programs.kind(eqn) in elementwise.COMPARISONS | elementwise.KINKS:
            left, right = operands if len(operands) == 2 else (*operands, 0)
            ties.append(jnp.equal(left, right))
        return programs.bind(eqn, operands)

    jaxpr = programs.trace(fn, arrays)
    operands = [*programs.constants(jaxpr), *jax.tree.leaves(arrays)]
    programs.evaluate(jaxpr, operands, programs.inlining(watched))
    return ties
