"""The sorts of operation that the search for activations tells apart."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp

from jaxact._jaxpr import calls, programs
from jaxact._jaxpr.elementwise import CASTS, COPIES, ELEMENTWISE, SUMS
from jaxact._jaxpr.flat import Op, Value
from jaxact._jaxpr.programs import Equation, Jaxpr

DECLARED = "jaxact.declared"  # The scope of all that a jaxact activation computes.
MARKER = "jaxact_marker"
KERNELS = {"pallas_call", "mpmd_map", "core_map"}
PRODUCTS = {"dot_general", "ragged_dot_general", "conv_general_dilated"}
REDUCTIONS = {
    *("reduce_sum", "reduce_max", "reduce_min", "reduce_prod"),
    *("reduce_and", "reduce_or", "argmax", "argmin"),
}
ACROSS_DEVICES = {"psum", "psum_invariant", "all_gather", "all_gather_invariant"}
VIEWS = {"broadcast_in_dim", "reshape", "squeeze", "transpose"}
LINEAR = COPIES | CASTS | SUMS | {"transpose"}
# `jnp.select` and `jnp.piecewise` stack their conditions, to find the first true one.
CHOOSING = {
    *("broadcast_in_dim", "stack", "concatenate", "cumsum"),
    *("argmax", "reduce_and", "reduce_or"),
}


def is_declared(eqn: Equation) -> bool:
    return DECLARED in programs.scopes(eqn)


def acts_on_entries(eqn: Equation) -> bool:
    """Whether it computes each entry apart, or only repeats its operand."""
    if programs.is_call(eqn) and programs.bodies(eqn):
        return all(map(acts_on_entries, programs.opened(*programs.bodies(eqn)).eqns))
    return programs.kind(eqn) in ELEMENTWISE or programs.kind(eqn) == "broadcast_in_dim"


def has_own_slope(eqn: Equation) -> bool:
    """Whether it is an elementwise function with a custom derivative."""
    if not calls.has_rule(eqn) or len(eqn.outvars) != 1 or not acts_on_entries(eqn):
        return False
    return eqn.outvars[0].aval.shape in [v.aval.shape for v in eqn.invars]


def equations(jaxpr: Jaxpr) -> Iterator[Equation]:
    """Its equations, without the results that a function returns only for its own rule.

    `jnp.hypot` and `jax.nn.soft_sign` have such results from JAX 0.12.2 on.
    """
    read = {id(v) for eqn in jaxpr.eqns for v in eqn.invars} | {*map(id, jaxpr.outvars)}
    for eqn in jaxpr.eqns:
        has_spares = len(eqn.outvars) > 1 and read.isdisjoint(map(id, eqn.outvars[1:]))
        first = eqn.replace(outvars=eqn.outvars[:1]) if has_spares else eqn
        yield first if has_spares and has_own_slope(first) else eqn


def is_polynomial(eqn: Equation) -> bool:
    """Whether it is `jnp.polyval` with one list of coefficients. It has a loop."""
    return programs.jax_function(eqn) == "polyval" and eqn.invars[0].aval.ndim == 1


def is_whole(eqn: Equation) -> bool:
    """Whether to leave an equation's bodies unread."""
    if not programs.bodies(eqn):
        return False
    is_kernel = programs.kind(eqn) in KERNELS
    return is_kernel or is_declared(eqn) or has_own_slope(eqn) or is_polynomial(eqn)


def is_elementwise(op: Op) -> bool:
    if op.kind in ELEMENTWISE:
        return len(op.outputs) == 1  # A barrier may hold several arrays.
    if op.bodies or not programs.is_call(op.eqn):
        return False
    return has_own_slope(op.eqn) or is_polynomial(op.eqn)


def is_key(value: Value) -> bool:
    return value.dtype is not None and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def is_float(value: Value) -> bool:
    return value.dtype is not None and jnp.issubdtype(value.dtype, jnp.floating)
