"""Tell the kinds of call apart, and make one of the same kind around another body."""

from collections.abc import Callable
from typing import Any

import jax

from jaxact._jaxpr import programs
from jaxact._jaxpr.programs import Equation, Jaxpr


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


def sources(jaxpr: Jaxpr) -> list[int | None]:
    """For each result, the index of the operand that it is, if it is only passed on."""
    jaxpr = programs.opened(jaxpr)
    known: dict[Any, int | None] = {v: n for n, v in enumerate(jaxpr.invars)}

    def source(atom: Any) -> int | None:
        return None if programs.is_literal(atom) else known.get(atom)

    for eqn in jaxpr.eqns:
        for result, n in zip(eqn.outvars, _passed_on(eqn), strict=False):
            known[result] = None if n is None else source(eqn.invars[n])
    return [*map(source, jaxpr.outvars)]


def _passed_on(eqn: Equation) -> list[int | None]:
    bodies = programs.bodies(eqn)
    if bodies and programs.is_call(eqn) and not has_rule(eqn):
        return sources(bodies[0])
    if programs.kind(eqn) != "scan":
        return []
    scan = programs.read_scan(eqn)
    _, carry, scanned = scan.operands([*range(len(eqn.invars))])
    ends, stacked = scan.results(sources(bodies[0]))
    return [
        *(n if n == start else None for n, start in zip(ends, carry, strict=True)),
        *(n if n in scanned else None for n in stacked),
    ]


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
