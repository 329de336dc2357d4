"""Read the custom derivatives of elementwise functions, which a jaxpr does not hold."""

import weakref
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxact._jaxpr import places, programs
from jaxact._jaxpr.flat import Path
from jaxact._jaxpr.programs import Equation, Jaxpr
from jaxact._rewrite import operations as ops


class Rule(NamedTuple):
    """A backward pass.

    Attributes:
        jaxpr: From the function's operands and a cotangent, to those of `positions`.
            None if the function refuses to be differentiated.
        positions: The float operands that have the shape of the result.
    """

    jaxpr: Jaxpr | None
    positions: list[int]


Rules = dict[Path, Rule]
_KNOWN: weakref.WeakKeyDictionary[Jaxpr, Rules] = weakref.WeakKeyDictionary()


def custom_rules(jaxpr: Jaxpr) -> Rules:
    """The rule of each elementwise function that has one, by its path."""
    if (jaxpr := programs.opened(jaxpr)) not in _KNOWN:
        _KNOWN[jaxpr] = {
            (n, *path): rule
            for n, eqn in enumerate(ops.equations(jaxpr))
            if programs.bodies(eqn) and not ops.is_declared(eqn)
            for path, rule in _inside(eqn).items()
        }
    return _KNOWN[jaxpr]


def _inside(eqn: Equation) -> Rules:
    found: Rules = {}

    def read_bodies() -> None:
        for n, body in enumerate(programs.bodies(eqn)):
            found.update({(n, *at): rule for at, rule in custom_rules(body).items()})

    if _is_jax_relu(eqn) or programs.kind(eqn) in ops.KERNELS:
        return found
    with programs.as_traced(eqn):
        if ops.has_own_slope(eqn):
            return {(): _rule(eqn)}
        if programs.kind(eqn) == "shard_map":  # A rule needs the mesh's axes too.
            jax.eval_shape(programs.read_shard_map(eqn).wrap(read_bodies, (), None))
        else:
            read_bodies()
    return found


def _rule(eqn: Equation) -> Rule:
    types, result = [atom.aval for atom in eqn.invars], eqn.outvars[0].aval
    positions = [
        n
        for n, operand in enumerate(types)
        if operand.shape == result.shape and jnp.issubdtype(operand.dtype, jnp.floating)
    ]

    def pulled_back(operands: list[Any], cotangent: Any) -> Any:
        def function(varied: dict[int, Any]) -> Any:
            return programs.bind(eqn, [varied.get(*p) for p in enumerate(operands)])[0]

        return jax.vjp(function, {n: operands[n] for n in positions})[1](cotangent)

    try:
        return Rule(jax.make_jaxpr(pulled_back)(types, result.to_ct_aval()), positions)
    except Exception:  # A rule may be there only to raise, as some of Equinox's are.
        return Rule(None, positions)


def _is_jax_relu(eqn: Equation) -> bool:
    """Its rule never changes, and tracing it for every layer would take a while."""
    if programs.kind(eqn) != "custom_jvp_call":
        return False
    inside = programs.opened(*programs.bodies(eqn)).eqns
    is_relu = [(programs.kind(e), e.params.get("name")) for e in inside]
    return is_relu == [("jit", "relu")] and places.author([eqn]) == "jax"
