"""Keep the lines of a `custom_vjp`'s backward function.

JAX gives every operation of a backward pass the traceback of the forward equation that
it came from, even if the user wrote that operation on a line of its own.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from jax.extend import linear_util, source_info_util

from jaxact._jaxpr import programs
from jaxact._jaxpr.programs import Equation, Jaxpr

CUSTOM_VJP = "custom_vjp_call"


def has_custom_vjp(jaxpr: Jaxpr) -> bool:
    return CUSTOM_VJP in map(programs.kind, programs.equations(jaxpr))


def _own_lines() -> contextlib.AbstractContextManager[Any]:
    # None would keep the traceback that is set. Any other false value clears it.
    cleared: Any = ()
    return source_info_util.user_context(cleared)


def _on_own_lines(rule: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with _own_lines():
        return rule(*args, **kwargs)


def bind(eqn: Equation, operands: list[Any]) -> Sequence[Any]:
    """`programs.bind`, after which a custom rule's operations have their own lines."""
    kind, bodies = programs.kind(eqn), programs.bodies(eqn)
    if kind == CUSTOM_VJP:
        backward = linear_util.transformation2(_on_own_lines)(eqn.params["bwd"])
        eqn = eqn.replace(params=eqn.params | {"bwd": backward})
    if kind in programs.CUSTOM:
        with _own_lines():
            return programs.bind(eqn, operands)
    if kind in programs.CALLS and has_custom_vjp(*bodies):
        given = [*programs.constants(*bodies), *operands]
        return programs.evaluate(bodies[0], given, bind)
    return programs.bind(eqn, operands)


def with_lines(fn: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A function of one array, whose backward functions keep their lines."""

    def run(x: Any) -> Any:
        if not has_custom_vjp(jaxpr := programs.trace(fn, x)):
            return fn(x)
        return programs.evaluate(jaxpr, [*jaxpr.consts, x], bind)[0]

    return run
