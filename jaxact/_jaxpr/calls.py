"""Tell the kinds of call apart, and make one of the same kind around another body."""

from collections.abc import Callable
from typing import Any

import jax

from jaxact._jaxpr import programs
from jaxact._jaxpr.programs import Equation


def _shardings(eqn: Equation, side: str) -> list[Any]:
    """What a jit asks of its operands ("in") or results ("out"), or None for each."""
    asked = eqn.params[f"{side}_shardings"]
    return [s if isinstance(s, jax.sharding.Sharding) else None for s in asked]


def is_plain(eqn: Equation) -> bool:
    """Whether it is a call that means no more than its body, as most jits do."""
    if programs.kind(eqn) == "jit":
        return not any([*_shardings(eqn, "in"), *_shardings(eqn, "out")])
    return programs.is_call(eqn) and not (is_checkpoint(eqn) or has_rule(eqn))


def is_checkpoint(eqn: Equation) -> bool:
    high = type(eqn.params.get("_prim")).__name__  # with JAX_REMAT3
    return programs.kind(eqn) == "remat2" or high == "RematTraced"


def has_rule(eqn: Equation) -> bool:
    """Whether it is a call whose derivative may not be that of its body."""
    return programs.kind(eqn) in (*programs.CUSTOM, programs.HIGH) and (
        not is_checkpoint(eqn)
    )


def like(eqn: Equation, body: Callable[..., Any]) -> Callable[..., Any]:
    """`body` under a checkpoint or a jit with the settings of this one.

    It takes the equation's operands. It returns a list of its results, and any pytree.
    """
    if is_checkpoint(eqn):
        given = eqn.params["_prim"].params if "_prim" in eqn.params else eqn.params
        return jax.checkpoint(
            body, prevent_cse=given["prevent_cse"], policy=given["policy"]
        )
    return jax.jit(
        body,
        in_shardings=tuple(_shardings(eqn, "in")),
        out_shardings=(_shardings(eqn, "out"), None),
    )
