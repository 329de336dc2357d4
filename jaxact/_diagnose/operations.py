"""The sorts of operation that `diagnose` tells apart."""

import jax
import jax.numpy as jnp

from jaxact._jaxpr import programs
from jaxact._jaxpr.flat import Op, Value
from jaxact._jaxpr.programs import Equation

DECLARED = "jaxact.declared"  # The scope of all that a jaxact activation computes.
MARKER = "jaxact_marker"
PRODUCTS = {"dot_general", "ragged_dot_general", "conv_general_dilated"}
REDUCTIONS = {"reduce_sum", "reduce_max", "reduce_min", "reduce_prod"}
# These change no value.
COPIES = {"copy", "name", "pvary", "reshard", "sharding_constraint", "stop_gradient"}
LINEAR = COPIES | {"add", "add_any", "convert_element_type", "neg", "sub", "transpose"}
ELEMENTWISE = (LINEAR - {"transpose"}) | {
    *("mul", "div", "rem", "pow", "integer_pow", "square", "sqrt", "rsqrt", "cbrt"),
    *("exp", "exp2", "expm1", "log", "log2", "log1p", "logistic", "one_minus_square"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("erf", "erfc", "erf_inv", "lgamma", "digamma", "bessel_i0e", "bessel_i1e"),
    *("abs", "sign", "floor", "ceil", "round", "reduce_precision", "nextafter"),
    *("max", "min", "clamp", "select_n", "is_finite", "and", "or", "xor", "not"),
    *("eq", "ne", "lt", "le", "gt", "ge"),
}


def is_declared(eqn: Equation) -> bool:
    return DECLARED in programs.scopes(eqn)


def has_own_slope(eqn: Equation) -> bool:
    """Whether it is an elementwise function with a custom derivative."""
    if programs.kind(eqn) not in programs.CUSTOM or len(eqn.outvars) != 1:
        return False
    inside = {programs.kind(e) for e in programs.equations(*programs.bodies(eqn))}
    same_shape = eqn.outvars[0].aval.shape in [v.aval.shape for v in eqn.invars]
    return same_shape and inside <= ELEMENTWISE | programs.CALLS | {"broadcast_in_dim"}


def is_whole(eqn: Equation) -> bool:
    """Whether to leave an equation's bodies unread."""
    if not programs.bodies(eqn):
        return False
    return is_declared(eqn) or has_own_slope(eqn) or programs.kind(eqn) == "pallas_call"


def is_elementwise(op: Op) -> bool:
    return op.kind in ELEMENTWISE or has_own_slope(op.eqn)


def is_key(value: Value) -> bool:
    return value.dtype is not None and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def is_float(value: Value) -> bool:
    return value.dtype is not None and jnp.issubdtype(value.dtype, jnp.floating)
