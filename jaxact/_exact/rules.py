"""What each of JAX's elementwise primitives means, at infinities and NaN too.

A node's own operators serve for sums, products and whole powers, whose result is not
finite if an operand is not. Everything else is `extended`. tests/verify/test_rules.py
holds each rule against its primitive.
"""

import functools
import math
import operator
from collections.abc import Callable

import jax.numpy as jnp
from jax import lax

from jaxact._exact.box import extent
from jaxact._exact.functions import FUNCTIONS
from jaxact._exact.nodes import (
    ONE,
    PI,
    ZERO,
    Node,
    Operand,
    above,
    call,
    constant,
)
from jaxact._exact.specials import either, extended, is_special
from jaxact._exact.trees import where

INF, NAN = math.inf, math.nan


def _stand_in(value: Operand) -> float:
    """Beside an infinity or NaN, all finite numbers compare alike."""
    return 0.0 if isinstance(value, Node) else value


def _function(name: str, u: Node) -> Node:
    y = call(name, u)

    def irregular(value: float) -> Operand:
        limit = FUNCTIONS[name].limit(value)
        return y if is_special(limit) else limit

    return extended(y, irregular, u)


_exp, _log, _floor = (functools.partial(_function, n) for n in ("exp", "log", "floor"))


def _divide(a: Node, b: Node) -> Node:
    def irregular(top: Operand, bottom: Operand) -> Operand:
        if not math.isinf(_stand_in(bottom)):
            return a / b
        return NAN if is_special(top) else 0.0

    return extended(a / b, irregular, a, b)


def _comparison(
    holds: Callable[[float, float], bool], regular: Callable[[Node, Node], Node]
) -> Callable[[Operand, Operand], Node]:
    def irregular(a: Operand, b: Operand) -> float:
        return float(holds(_stand_in(a), _stand_in(b)))

    def rule(left: Operand, right: Operand) -> Node:
        a, b = constant(left), constant(right)
        return extended(regular(a, b), irregular, a, b)

    return rule


_gt = _comparison(operator.gt, lambda a, b: above(a, b, 1, 0))
_lt = _comparison(operator.lt, lambda a, b: above(b, a, 1, 0))
_ge = _comparison(operator.ge, lambda a, b: above(b, a, 0, 1))
_le = _comparison(operator.le, lambda a, b: above(a, b, 0, 1))
_eq = _comparison(operator.eq, lambda a, b: above(a, b, 0, above(b, a, 0, 1)))
_ne = _comparison(operator.ne, lambda a, b: above(a, b, 1, above(b, a, 1, 0)))


def _is_finite(u: Node) -> Node:
    return extended(ONE, lambda _: 0.0, u)


def _abs(u: Node) -> Node:
    return extended(abs(u), abs, u)


def _extreme(pick: Callable[..., Operand], a: Operand, b: Operand) -> Operand:
    has_nan = math.isnan(_stand_in(a)) or math.isnan(_stand_in(b))
    return NAN if has_nan else pick(a, b, key=_stand_in)


def _maximum(a: Node, b: Node) -> Node:
    return extended(above(a, b, a, b), functools.partial(_extreme, max), a, b)


def _minimum(a: Node, b: Node) -> Node:
    return extended(above(a, b, b, a), functools.partial(_extreme, min), a, b)


def _sign(u: Node) -> Node:
    def irregular(value: float) -> float:
        return value if math.isnan(value) else math.copysign(1, value)

    return extended(above(u, 0, 1, above(0, u, -1, 0)), irregular, u)


def _signbit(u: Node) -> Node:
    def irregular(value: float) -> Operand:
        return either(0, 1) if math.isnan(value) else float(value < 0)

    return extended(above(u, 0, 0, above(0, u, 1, either(0, 1))), irregular, u)


def _remainder(a: Node, b: Node) -> Node:
    def irregular(top: Operand, bottom: Operand) -> Operand:
        return top if math.isinf(_stand_in(bottom)) and not is_special(top) else NAN

    whole = where(_lt(a / b, 0), -_floor(-(a / b)), _floor(a / b))
    return extended(a - b * whole, irregular, a, b)


def _round(u: Node, rounding_method: lax.RoundingMethod) -> Node:
    up, down = _floor(u + 0.5), -_floor(0.5 - u)  # They differ only on a tie.
    if rounding_method == lax.RoundingMethod.AWAY_FROM_ZERO:
        return where(_lt(u, 0), down, up)
    return _floor(up / 2) - _floor(-down / 2)


def _fixed_power(u: Node, y: float) -> Node:
    if y < 0:
        return _divide(ONE, _fixed_power(u, -y))
    if float(y).is_integer():
        return u**y
    # A compiler may take a square root, which is NaN at -inf.
    at_minus_inf = either(INF, NAN) if y == 0.5 else INF
    return extended(u**y, lambda value: at_minus_inf if value < 0 else u**y, u)


def _power(base: Node, exponent: Node) -> Node:
    """C's `pow`."""
    if exponent.op == "constant" and math.isfinite(exponent.param):
        return _fixed_power(base, exponent.param)
    may_be_negative = extent(base).low < 0 or _is_finite(base) is not ONE

    def is_whole(u: Node) -> Node:
        return _eq(_floor(u), u)  # An infinity counts as whole and even.

    size = _exp(exponent * _log(_abs(base) if may_be_negative else base))
    size = where(_eq(_abs(base), 1), where(_eq(exponent, exponent), 1, NAN), size)
    if_negative = where(is_whole(exponent / 2), size, -size)
    fractional = where(_is_finite(base), NAN, size)
    if_negative = where(is_whole(exponent), if_negative, fractional)
    # An odd negative power of a zero has that zero's sign.
    if_zero = where(
        _lt(exponent, 0), either(INF, -INF), where(_gt(exponent, 0), 0, NAN)
    )
    power = where(_eq(base, 0), if_zero, size)
    if may_be_negative:
        power = where(_lt(base, 0), if_negative, power)
    return where(_eq(exponent, 0), 1, where(_eq(base, 1), 1, power))


def _hypot(a: Node, b: Node) -> Node:
    def irregular(*sides: Operand) -> float:
        return INF if any(math.isinf(_stand_in(side)) for side in sides) else NAN

    return extended((a**2 + b**2) ** 0.5, irregular, a, b)


def _sinc(u: Node) -> Node:
    regular = above(abs(u), ZERO, call("sin", PI * u) / (PI * u), ONE)
    # At an infinity it is NaN in some releases of JAX, and 0 in others.
    return extended(regular, lambda value: float(jnp.sinc(value)), u)


def _polynomial(u: Node, *terms: Node) -> Node:
    return functools.reduce(lambda y, term: y * u + term, reversed(terms))


_LOG_2 = call("log", constant(2))
_OURS = "bell", "softplus"  # of FUNCTIONS, which are no primitives

# Each takes the operands, and by keyword those parameters that are in PARAMETERS.
PRIMITIVES: dict[str, Callable[..., Node]] = {
    **{n: functools.partial(_function, n) for n in FUNCTIONS if n not in _OURS},
    "add": operator.add,
    "add_any": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _divide,
    "neg": operator.neg,
    "abs": _abs,
    "max": _maximum,
    "min": _minimum,
    "clamp": lambda low, u, high: _minimum(_maximum(u, low), high),
    "sign": _sign,
    "ceil": lambda u: -_floor(-u),
    "round": _round,
    "rem": _remainder,
    "pow": _power,
    "integer_pow": _fixed_power,
    "square": lambda u: u**2,
    "one_minus_square": lambda u: 1 - u**2,
    "rsqrt": lambda u: _divide(ONE, u**0.5),
    "fma": lambda a, b, c: a * b + c,
    "fmuladd": lambda a, b, c: a * b + c,
    "polynomial": _polynomial,
    "exp2": lambda u: _exp(u * _LOG_2),
    "log2": lambda u: _log(u) / _LOG_2,
    "tan": lambda u: call("sin", u) / call("cos", u),
    "gt": _gt,
    "lt": _lt,
    "ge": _ge,
    "le": _le,
    "eq": _eq,
    "ne": _ne,
    "is_finite": _is_finite,
}
PARAMETERS = {"integer_pow": ["y"], "round": ["rounding_method"]}

# JAX writes these out with bit tricks or polynomials, in some of its releases.
JAX_FUNCTIONS: dict[str, Callable[..., Node]] = {
    "ndtr": lambda u: _function("erfc", -u / constant(2) ** 0.5) / 2,
    "hypot": _hypot,
    "sinc": _sinc,
    "signbit": _signbit,
    "copysign": lambda a, b: where(_signbit(b), -_abs(a), _abs(a)),
}
